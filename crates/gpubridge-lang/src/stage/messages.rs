//! `assert!`, `panic!` and `println!`.

use gpubridge_ir::{UnaryOp, Value};
use gpubridge_syntax::{Expr, Message};

use super::items::Item;
use super::{Stage, Staged, Stop};

impl Stage {
    pub(super) fn assertion(
        &mut self,
        condition: &'static Expr,
        message: &'static Message,
    ) -> Staged {
        let condition = self.scalar(condition)?;
        if message.values.iter().all(|value| self.is_harmless(value)) {
            return self.assert(condition, message);
        }
        // As in Rust, only a thread that fails evaluates the message.
        let fails = self.b.unary(UnaryOp::Not, condition);
        self.branch(fails, |stage| stage.assert(condition, message), |_| Ok(Item::UNIT))
    }

    pub(super) fn panic(&mut self, message: &'static Message) -> Staged {
        let never = self.b.constant(false);
        self.assert(never, message)?;
        Err(Stop::Diverged)
    }

    pub(super) fn print(&mut self, message: &'static Message) -> Staged {
        let shown = self.shown(message)?;
        self.b.print(&message.format, &shown);
        Ok(Item::UNIT)
    }

    fn assert(&mut self, condition: Value, message: &'static Message) -> Staged {
        let shown = self.shown(message)?;
        self.b.assert_with(condition, &message.format, &shown);
        Ok(Item::UNIT)
    }

    /// The number for each `{}` of the format.
    fn shown(&mut self, message: &'static Message) -> Staged<Vec<Value>> {
        let values = message.values.iter().map(|value| self.scalar(value));
        let values = values.collect::<Staged<Vec<_>>>()?;
        Ok(message.shown.iter().map(|&position| values[position]).collect())
    }
}

//! Splits PTX into tokens.

use super::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Token<'a> {
    /// A name, or an opcode with its modifiers.
    Word(&'a str),
    /// Without its dot.
    Directive(&'a str),
    Number(&'a str),
    Text(&'a str),
    Punct(char),
    End,
}

pub(super) struct Lexer<'a> {
    rest: &'a str,
    pub(super) line: u32,
}

impl<'a> Lexer<'a> {
    pub(super) fn new(text: &'a str) -> Result<Self, Error> {
        match text.lines().position(|line| !line.is_ascii()) {
            Some(at) => Err(Error { line: at as u32 + 1, message: "non-ASCII character".into() }),
            None => Ok(Self { rest: text, line: 1 }),
        }
    }

    fn take(&mut self, len: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(len);
        self.rest = rest;
        self.line += taken.bytes().filter(|&byte| byte == b'\n').count() as u32;
        taken
    }

    /// Takes the first character, and those after it for which `keep(previous, this, next)` holds.
    fn take_while(&mut self, keep: impl Fn(u8, u8, u8) -> bool) -> &'a str {
        let bytes = self.rest.as_bytes();
        let ends = |&i: &usize| !keep(bytes[i - 1], bytes[i], *bytes.get(i + 1).unwrap_or(&0));
        self.take((1..bytes.len()).find(ends).unwrap_or(bytes.len()))
    }

    fn take_enclosed(&mut self, close: &str) -> Result<&'a str, Error> {
        self.take(close.len());
        let unclosed = || Error { line: self.line, message: format!("missing `{close}`") };
        let inner = self.take(self.rest.find(close).ok_or_else(unclosed)?);
        self.take(close.len());
        Ok(inner)
    }

    pub(super) fn next(&mut self) -> Result<Token<'a>, Error> {
        let in_name = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$');
        loop {
            match self.rest.as_bytes() {
                [] => return Ok(Token::End),
                [b' ' | b'\t' | b'\r' | b'\n', ..] => self.take(1),
                [b'/', b'/', ..] => self.take_while(|_, byte, _| byte != b'\n'),
                [b'/', b'*', ..] => self.take_enclosed("*/")?,
                [b'"', ..] => return self.take_enclosed("\"").map(Token::Text),
                [b'.', ..] => {
                    return Ok(Token::Directive(&self.take_while(|_, byte, _| in_name(byte))[1..]));
                }
                [b'0'..=b'9', ..] => {
                    let decimal = !self.rest.as_bytes().get(1).is_some_and(u8::is_ascii_alphabetic);
                    return Ok(Token::Number(self.take_while(|previous, byte, _| match byte {
                        b'+' | b'-' => decimal && matches!(previous, b'e' | b'E'),
                        _ => in_name(byte) || byte == b'.',
                    })));
                }
                &[first, ..] if in_name(first) || first == b'%' => {
                    return Ok(Token::Word(self.take_while(|previous, byte, next| match byte {
                        b':' => previous == b':' || next == b':',
                        _ => in_name(byte) || byte == b'.',
                    })));
                }
                _ => return Ok(Token::Punct(self.take(1).as_bytes()[0].into())),
            };
        }
    }
}

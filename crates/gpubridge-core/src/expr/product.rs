//! Matrix products as terms. The kernels are `gpubridge-ops`'s, and this joins them to what is around them.
//!
//! A product's kernel knows neither how its operands are stored nor where its results go. It reads the
//! operands from placeholders, whose loads are replaced by loads and conversions. It gives each result with
//! its three coordinates, and that is replaced by the *tail*: the element-wise part of the expression
//! above the product, such as a bias and an activation, and the store. A bare product's tail is only the store.

use std::sync::Arc;

use gpubridge_abstractions::ir::{Element, Pure, Scalar, Type};
use gpubridge_abstractions::{DeviceInfo, Result, Schedule};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::nest::{Counters, with_counters};
use super::planner::OnStream;
use super::space::Space;
use super::tape::{Earlier, Source, Steps, Tape};
use super::term::{MATH_COST, Meaning, Node, Operator, Stored, Term, kernel_cost};
use super::{Expr, Planner};
use crate::array::{Buffer, Untyped};
use crate::command::{Action, Argument, Command, Grid};
use crate::compile::Recipe;
use crate::kernel::{Call, Callee};
use crate::memory::Mode;
use crate::shape::{Shape, Strided};
use crate::stream::Stream;

/// The most that a function of an operand's elements can cost, to be computed at each load.
const MAX_CONVERSION_COST: u32 = 8;

/// The most that a tail can cost. A kernel has a copy of it for each sum in a thread's registers.
const MAX_TAIL_COST: u32 = 4 * MATH_COST;

/// Plans the product of two operands, by one call of [`Production::launch`].
pub(super) type Producer = fn(Production<'_>, [Expr<Untyped>; 2]) -> Result<()>;

impl Expr<Untyped> {
    /// The product that `producer` plans, which has this type and shape, and is not empty.
    #[doc(hidden)]
    pub fn product_by(producer: Producer, operands: [Self; 2], ty: Type, shape: &[usize]) -> Self {
        let operands = operands.map(|operand| operand.term).into();
        let term = |_| Term::defined(Meaning::Product(producer), ty, operands, shape.into(), true);
        Self::new(Term::or_failed(crate::shape::count(shape).map(term), ty))
    }
}

/// An operand of a product, and where its elements lie.
pub struct Placed {
    /// A run of memory, with any conversion of its elements.
    elements: Term,
    layout: Strided,
}

impl Placed {
    /// The position in the run of the element whose indices are all 0.
    pub fn start(&self) -> usize {
        self.layout.offset
    }

    /// The distance from one position to the next, along each axis.
    pub fn strides(&self) -> &[isize] {
        &self.layout.strides
    }

    /// Whether its elements are converted as they are loaded.
    pub fn is_converted(&self) -> bool {
        matches!(self.elements, Term::Node(_))
    }
}

/// The planning of one product, whose tail is known.
pub struct Production<'a> {
    planner: &'a mut Planner,
    stream: &'a Stream,
    tail: Tape,
    output: &'a Stored,
    mode: Mode,
    /// Sizes and strides below this are compiled in.
    small: u64,
}

impl<'a> Production<'a> {
    /// The device that it is for.
    pub fn device(&self) -> &'a DeviceInfo {
        self.stream.device().info()
    }

    /// Which way to lay out the work.
    pub fn schedule(&self) -> Schedule {
        self.stream.schedule()
    }

    /// Finds an operand in memory. Only what lies beneath its views and conversions is evaluated.
    pub fn place(&mut self, operand: &Expr<Untyped>) -> Result<Placed> {
        let mut layers = SmallVec::<[&Node; 4]>::new();
        let mut term = &operand.term;
        while let Term::Node(node) = term
            && let Some(inner) = beneath_layer(node)
        {
            layers.push(node);
            term = inner;
        }
        // What must be computed is computed no larger than it is needed, and already converted.
        let is_stored = matches!(term, Term::Array(_));
        let is_kept = |node: &&Node| {
            let own = node.operand(0).and_then(|inner| inner.shape().ok()).unwrap_or_default();
            matches!(node.meaning(), Some((Meaning::View(_), _)))
                && node.len() >= own.iter().product()
        };
        if !is_stored {
            layers.truncate(layers.iter().take_while(|node| is_kept(node)).count());
            term = layers.last().and_then(|node| node.operand(0)).unwrap_or(&operand.term);
        }
        let stored = match term {
            Term::Array(array) => array.clone(),
            _ => Stored::standard(self.planner.run_of(self.stream, term)?, term.shape()?),
        };
        let (mut layout, mut elements) = (stored.layout(), Term::Array(stored.run.into()));
        for node in layers.into_iter().rev() {
            match node.meaning() {
                Some((Meaning::View(view), _)) => layout = layout.apply(view),
                Some((Meaning::Map(kernel), _)) => {
                    elements =
                        Term::element_wise(Meaning::Map(kernel.clone()), node.ty, vec![elements]);
                }
                _ => elements = Term::apply(Operator::Cast, node.ty, [elements]),
            }
        }
        Ok(Placed { elements, layout })
    }

    /// What to pass for a parameter that [`launch`](Self::launch) replaces.
    pub fn placeholder<T: Element>(&self) -> Result<Buffer<T>> {
        Ok(Buffer::new(self.stream.allocate(T::TYPE, 0)?, self.stream.device()))
    }

    /// Has [`launch`](Self::launch) compile the kernel for the values of its small `usize` arguments too, and
    /// for the tail's small sizes and strides.
    pub fn compile_in_numbers_up_to(&mut self, most: usize) {
        self.small = most as u64 + 1;
    }

    /// Adds the launch of a `#[kernel]` that begins with four placeholders. It reads the runs of the
    /// `operands` from the first two, and [gives each result](crate::ir::Kernel::fuse_results) once, through
    /// the others. A result's coordinates are its indices, if its array had the shape `sizes`.
    ///
    /// The kernel is compiled for the values of its `bool` arguments, so a branch on one costs nothing.
    pub fn launch(
        self,
        grid: impl Into<Grid>,
        mut call: Call<'_>,
        operands: [&Placed; 2],
        sizes: [usize; 3],
    ) -> Result<()> {
        let Self { planner, stream, mut tail, output, mode, small } = self;
        let grid = grid.into();
        let Callee::Function(key, build, unit_axes) = call.callee else {
            return call.callee.request_with(grid.block, stream).map(drop);
        };
        let known_from = |first: usize, args: &[Argument]| {
            let known = |(param, arg): (usize, &Argument)| match *arg {
                Argument::Scalar(value, _) if value.ty() == Type::Bool || value.bits() < small => {
                    Some((param as u32, value))
                }
                _ => None,
            };
            Vec::from_iter(args.iter().enumerate().skip(first).filter_map(known))
        };
        let mut known = known_from(0, &call.args);
        let [a, b] = [Tape::single(&operands[0].elements)?, Tape::single(&operands[1].elements)?];
        let space = tail.space.take().expect("a tail has one");
        let (nest, numbers) = with_counters(&space, &tail.steps, &counters(&space, output, sizes));
        tail.steps.nest = Some(Box::new(nest));

        call.args.extend(a.args.into_iter().chain(b.args).chain(tail.args));
        call.args.push(Argument::Buffer(output.run.clone(), Mode::Update));
        let first_number = call.args.len();
        call.args.extend(numbers.into_iter().map(|number| Argument::Scalar(number.into(), None)));
        known.extend(known_from(first_number, &call.args));
        let recipe = |(_, known, [a, b, tail]): &(_, Vec<(u32, Scalar)>, [Steps; 3])| {
            let kernel = build(stream.build_request(grid.block, unit_axes))?;
            let kernel = b.fuse_into(&a.fuse_into(&kernel, 0)?, 1)?;
            Ok(Recipe::Ir(tail.fuse_after(&kernel, 2)?.rewrite(|builder, op| {
                let known = known.iter().find(|(param, _)| *op == Pure::Arg(*param));
                known.map(|&(_, value)| builder.constant(value))
            })))
        };
        let kernel =
            stream.request(((key, grid.block), known, [a.steps, b.steps, tail.steps]), recipe)?;
        if !tail.reads_output && output.run.len == sizes.iter().product() {
            // This clears its poison, which the kernel cannot be shown to overwrite.
            planner.commands.push(Command::on(Action::Nothing, output.run.clone(), mode));
        }
        planner.commands.push(stream.checked_command(kernel, grid, call.args, false)?);
        Ok(())
    }
}

/// The operand of a node that only moves or converts elements.
fn beneath_layer(node: &Node) -> Option<&Term> {
    let is_layer = match node.meaning() {
        Some((Meaning::View(_), _)) => true,
        Some((Meaning::Map(kernel), [_])) => kernel_cost(kernel) <= MAX_CONVERSION_COST,
        _ => node.operator == Operator::Cast,
    };
    node.operand(0).filter(|inner| is_layer && matches!(inner.known_shape(), Ok(Some(_))))
}

fn cost(tail: &Steps) -> u32 {
    let steps = tail.list.iter().map(|step| match step.source {
        Source::Apply(operator) => operator.cost(),
        _ => 1,
    });
    steps
        .chain(tail.maps.iter().map(|(kernel, _)| kernel_cost(kernel)))
        .fold(0, u32::saturating_add)
}

/// Shares the loop axes of the result among three counters, which have these sizes in row-major order.
fn counters(space: &Space, output: &Stored, sizes: [usize; 3]) -> Counters {
    let indices = space.frames.list[0].indices_in(output.shape());
    let mut axes = indices.iter().filter_map(|index| Some(index.terms.first()?.0));
    sizes.map(|size| {
        let mut own = Shape::new();
        while space.count(&own) < size {
            own.push(axes.next().expect("the sizes are those of the result"));
        }
        own
    })
}

/// A planner, as the flattening of a product's tail sees it.
struct BeforeTail<'a>(OnStream<'a>, &'a Arc<Node>);

impl Earlier for BeforeTail<'_> {
    fn stored(&self, node: &Arc<Node>) -> Option<&Stored> {
        self.0.stored(node)
    }

    fn store(&mut self, node: &Arc<Node>) -> Result<Stored> {
        self.0.store(node)
    }

    fn schedule(&self) -> Schedule {
        self.0.schedule()
    }

    fn is_product(&self, node: &Arc<Node>) -> bool {
        Arc::ptr_eq(node, self.1)
    }
}

impl Planner {
    /// Plans a term as the tail of a product in it, and says whether that was possible. It always is for
    /// a bare product and a new output.
    pub(super) fn eval_in_product(
        &mut self,
        stream: &Stream,
        output: &Stored,
        mode: Mode,
        term: &Term,
    ) -> Result<bool> {
        let len = output.shape().iter().product();
        let Some(node) = self.product_for_tail(stream, term, len) else { return Ok(false) };
        let Some((&Meaning::Product(producer), [a, b])) = node.meaning() else { return Ok(false) };
        if mode != Mode::Init && (a.reads(&output.run) || b.reads(&output.run)) {
            return Ok(false);
        }
        let tail = Tape::flatten(
            std::slice::from_ref(term),
            output.run.len,
            Some(Box::new(Space::new(output))),
            std::slice::from_ref(output),
            &mut BeforeTail(OnStream(self, stream), node),
        )?;
        if tail.overlaps(output) || cost(&tail.steps) > MAX_TAIL_COST {
            return Ok(false);
        }
        let operands = [a, b].map(|operand| Expr::new(operand.clone()));
        self.nested(|planner| {
            producer(Production { planner, stream, tail, output, mode, small: 0 }, operands)
        })?;
        Ok(true)
    }

    /// A product of `len` elements of which `root` is an element-wise function. Its elements will not be
    /// stored, so nothing else may need them.
    fn product_for_tail<'t>(
        &mut self,
        stream: &Stream,
        root: &'t Term,
        len: usize,
    ) -> Option<&'t Arc<Node>> {
        let (is_whole_expression, earlier) = (self.depth == 0, OnStream(self, stream));
        let as_tail = |term: &'t Term| match term {
            Term::Node(node) if node.properties.has_product && node.len() == len => {
                Some(node).filter(|node| earlier.stored(node).is_none())
            }
            _ => None,
        };
        let is_product = |node: &Node| matches!(node.meaning(), Some((Meaning::Product(_), _)));
        let operands = |node: &'t Arc<Node>| (0..).map_while(|position| node.operand(position));
        match root {
            Term::Node(node) if is_product(node) => return (node.len() == len).then_some(node),
            _ if root.properties().has_fold => return None,
            _ => {}
        }

        // The nodes between the root and the products, how often those use each, and all other terms.
        let mut tail = vec![as_tail(root)?];
        let mut uses = FxHashMap::<*const Node, usize>::default();
        let mut others = Vec::new();
        let mut visited = 0;
        while let Some(&node) = tail.get(visited) {
            visited += 1;
            for operand in operands(node) {
                let Some(inner) = as_tail(operand).filter(|_| !is_product(node)) else {
                    others.push(operand);
                    continue;
                };
                let count = uses.entry(Arc::as_ptr(inner)).or_default();
                *count += 1;
                tail.extend((*count == 1).then_some(inner));
            }
        }
        // A further owner of a node may be the user's variable, or another part of the expression.
        let has_other_owner =
            |node: &&Arc<Node>| Arc::strong_count(node) > uses[&Arc::as_ptr(node)];
        if tail[1..].iter().any(has_other_owner) {
            let mut seen = FxHashSet::default();
            while let Some(term) = others.pop() {
                let Term::Node(node) = term else { continue };
                if uses.contains_key(&Arc::as_ptr(node)) {
                    return None;
                } else if seen.insert(Arc::as_ptr(node)) {
                    others.extend(operands(node));
                }
            }
            if !is_whole_expression {
                return None;
            }
        }
        tail.into_iter().find(|node| is_product(node))
    }
}

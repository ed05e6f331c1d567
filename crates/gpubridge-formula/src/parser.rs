//! Parses tokens into postfix order, by the shunting-yard algorithm.
//!
//! Neither the parser nor the code that reads its nodes recurses into brackets, so no text can
//! overflow the stack.

use crate::error::{Error, Problem, Span, quote};
use crate::function::{Function, Precedence, infix, prefix};
use crate::lexer::{Kind, Lexer, Token, is_keyword};
use crate::library::{self, Callee};
use crate::signature::Arguments;
use crate::{Dtype, MAX_DEPTH, MAX_LENGTH, MAX_OPERATIONS, Norm, Number};

/// What NumPy takes for the `kind` of a sort.
const SORTS: [&str; 4] = ["stable", "quicksort", "mergesort", "heapsort"];

/// An instruction of a stack machine.
#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub(crate) action: Action,
    /// Its token in the text, which errors point to.
    pub(crate) span: Span,
    /// The text of its result. For an operator that is only the token.
    pub(crate) extent: Span,
}

/// Each pops its operands and, but for the last two, pushes one result.
#[derive(Clone, Debug)]
pub(crate) enum Action {
    Number(Number),
    None,
    Ellipsis,
    Type(Dtype),
    Norm(Norm),
    /// A named step, a bound value, a constant or a type, named by the node's token.
    Load,
    /// An operator whose operands are all Python numbers follows Python's rules. A call follows NumPy's.
    Operator(Function, usize),
    /// A call, and the parameter that each of its arguments is for.
    Call(&'static Callee, Vec<usize>),
    Tuple(usize),
    List(usize),
    /// Pops a start, a stop and a step.
    Slice,
    /// Pops an array and a subscript.
    Index,
    /// Pushes the items of a tuple that has so many, the last one first.
    Unpack(usize),
    /// Gives the name that is the node's token to a value.
    Store,
}

/// An entry of the operator stack: something whose last operand is still being parsed.
enum Open {
    Operator(Action, Precedence, Span),
    Bracket(Bracket),
}

struct Bracket {
    role: Role,
    /// The opening token, or the name of what is called.
    span: Span,
    /// Where the text of its result starts.
    start: usize,
    /// How many items are finished.
    items: usize,
    has_comma: bool,
}

enum Role {
    Group,
    List,
    /// A subscript, and the colons in its current item.
    Index(usize),
    Call(Arguments),
}

#[derive(Clone, Copy)]
enum Expect {
    Statement,
    Operand,
    Operator,
    Nothing,
}

struct Parser<'a> {
    text: &'a str,
    lexer: Lexer<'a>,
    open: Vec<Open>,
    /// How many of `open` are brackets.
    depth: usize,
    operations: usize,
    /// The names that the current statement assigns to, and its `=`.
    assignment: Option<(Vec<Span>, Span)>,
    /// Where the latest operand starts, which a subscript or a method would continue.
    start: usize,
    nodes: Vec<Node>,
}

pub(crate) fn parse(text: &str) -> Result<Vec<Node>, Error> {
    if text.len() > MAX_LENGTH {
        let at = text.floor_char_boundary(MAX_LENGTH);
        let message = format!("the text has {} bytes, and the limit is {MAX_LENGTH}", text.len());
        return Err(Problem::new(message).at(text, at..at));
    }
    let mut parser = Parser {
        text,
        lexer: Lexer::new(text),
        open: Vec::new(),
        depth: 0,
        operations: 0,
        assignment: None,
        start: 0,
        nodes: Vec::new(),
    };
    let mut expect = Expect::Statement;
    loop {
        expect = match expect {
            Expect::Statement => parser.statement(),
            Expect::Operand => parser.operand()?,
            Expect::Operator => parser.operator()?,
            Expect::Nothing => return Ok(parser.nodes),
        };
    }
}

impl<'a> Parser<'a> {
    /// Reads the `a =` or `a, b =` that starts an assignment, if there is one.
    fn statement(&mut self) -> Expect {
        let mut ahead = self.lexer.clone();
        let mut names = Vec::new();
        loop {
            let (name, mark) = (ahead.next(), ahead.next());
            if name.kind != Kind::Name || is_keyword(name.text) || !matches!(mark.text, "," | "=") {
                return Expect::Operand;
            }
            names.push(name.span);
            if mark.text == "=" {
                self.lexer = ahead;
                self.assignment = Some((names, mark.span));
                return Expect::Operand;
            }
        }
    }

    fn operand(&mut self) -> Result<Expect, Error> {
        let token = self.lexer.next();
        let text = self.text;
        let fail = |problem: Problem| problem.at(text, token.span.clone());
        if let Some(Open::Bracket(bracket)) = self.open.last_mut() {
            match (&mut bracket.role, token.text) {
                // A part of a slice that is left out is `None`.
                (Role::Index(0), ":") | (Role::Index(1..), ":" | "," | "]") => {
                    self.emit(Action::None, token.span.clone());
                    return self.punctuation(token);
                }
                (Role::Call(arguments), _) if arguments.awaits_value() => {}
                (Role::Call(arguments), name)
                    if token.kind == Kind::Name && self.lexer.peek().text == "=" =>
                {
                    arguments.keyword(&text[bracket.span.clone()], name).map_err(fail)?;
                    self.lexer.next();
                    return Ok(Expect::Operand);
                }
                (Role::Index(_), "]") if bracket.items == 0 => {}
                // There may be no items, or a comma after the last.
                (_, ")" | "]") => return self.close(&token),
                _ => {}
            }
        }
        let action = match (token.kind, token.text) {
            (Kind::Number, literal) => Action::Number(Number::literal(literal).map_err(fail)?),
            (_, "True" | "False") => Action::Number((token.text == "True").into()),
            (_, "None") => Action::None,
            (_, "...") => Action::Ellipsis,
            (Kind::Name, name) if !is_keyword(name) => return self.name(token),
            // The only strings name types, norms of a Fourier transform, and sorting methods, which have
            // no effect.
            (Kind::Quoted, quoted) if SORTS.contains(&&quoted[1..quoted.len() - 1]) => Action::None,
            (Kind::Quoted, quoted) => {
                let name = &quoted[1..quoted.len() - 1];
                let action =
                    Dtype::named(name).map(Action::Type).or(Norm::named(name).map(Action::Norm));
                let hint = "a string names a type, as 'float32' does, or a norm: 'backward', 'ortho' or 'forward'";
                let unknown = || Problem::new(format!("unknown string {}", quote(name))).hint(hint);
                action.ok_or_else(|| fail(unknown()))?
            }
            (_, "(") => return self.begin(Role::Group, token.span.start, token.span),
            (_, "[") => return self.begin(Role::List, token.span.start, token.span),
            (Kind::End, _) if self.open.is_empty() && self.assignment.is_none() => {
                return Err(fail(Problem::new("the expression is empty")));
            }
            (_, symbol) => {
                let function = prefix(symbol).ok_or_else(|| fail(unexpected(&token, "a value")))?;
                return self.defer(Action::Operator(function, 1), Precedence::Prefix, token.span);
            }
        };
        self.start = token.span.start;
        self.emit(action, token.span);
        Ok(Expect::Operator)
    }

    /// Reads a name, which may have NumPy's modules before it and a call's parenthesis after it.
    fn name(&mut self, first: Token<'a>) -> Result<Expect, Error> {
        let mut last = first.clone();
        while matches!(last.text, "np" | "numpy" | "linalg" | "fft" | "math")
            && self.lexer.peek().text == "."
        {
            if last.text == "math" {
                let problem = Problem::new("unknown name `math`").hint("leave out `math.`");
                return Err(problem.at(self.text, last.span));
            }
            self.lexer.next();
            last = self.member()?;
        }
        let span = first.span.start..last.span.end;
        let fail = |problem: Problem| problem.at(self.text, span.clone());
        if self.is_called() {
            let callee = library::function(last.text).map_err(fail)?;
            self.lexer.next();
            return self.begin(Role::Call(Arguments::of_function(callee)), span.start, span);
        }
        let action = match last.text {
            _ if span == first.span => Action::Load,
            "newaxis" => Action::None,
            name => {
                let constant = Number::constant(name).map(Action::Number);
                let unknown = || Problem::new(format!("unknown constant {}", quote(name)));
                constant.or(Dtype::named(name).map(Action::Type)).ok_or_else(|| fail(unknown()))?
            }
        };
        self.start = span.start;
        self.emit(action, span);
        Ok(Expect::Operator)
    }

    /// Reads what follows a dot after an operand: an attribute, or a method and its parenthesis.
    fn attribute(&mut self) -> Result<Expect, Error> {
        let name = self.member()?;
        let is_called = self.is_called();
        let callee = library::member(name.text, is_called);
        let callee = callee.map_err(|problem| problem.at(self.text, name.span.clone()))?;
        if is_called {
            self.lexer.next();
            return self.begin(Role::Call(Arguments::of_method(callee)), self.start, name.span);
        }
        self.count(&name.span)?;
        let extent = self.start..name.span.end;
        self.nodes.push(Node { action: Action::Call(callee, vec![0]), span: name.span, extent });
        Ok(Expect::Operator)
    }

    /// The name after a dot.
    fn member(&mut self) -> Result<Token<'a>, Error> {
        let token = self.lexer.next();
        match token.kind {
            Kind::Name => Ok(token),
            _ => Err(unexpected(&token, "a name").at(self.text, token.span)),
        }
    }

    fn is_called(&self) -> bool {
        let next = self.lexer.peek();
        next.text == "(" && !self.ends_assignment(&next)
    }

    /// An assignment ends with its line, as in Python. The last expression may go on for many lines.
    fn ends_assignment(&self, next: &Token<'_>) -> bool {
        let is_end = next.starts_line || matches!(next.text, ";" | "");
        self.assignment.is_some() && self.depth == 0 && is_end
    }

    fn operator(&mut self) -> Result<Expect, Error> {
        if self.assignment.is_some() && self.ends_assignment(&self.lexer.peek()) {
            return self.assign();
        }
        let token = self.lexer.next();
        let (action, precedence) = match (token.text, infix(token.text)) {
            (_, Some((function, precedence))) => (Action::Operator(function, 2), precedence),
            ("@", _) => (Action::Call(library::matmul(), vec![0, 1]), Precedence::Product),
            (".", _) => return self.attribute(),
            ("[", _) => return self.begin(Role::Index(0), self.start, token.span),
            _ => return self.punctuation(token),
        };
        // `**` is right-associative, and comparisons are not associative.
        let is_left_associative = !matches!(precedence, Precedence::Power | Precedence::Comparison);
        self.pop_operators(|open| open > precedence || open == precedence && is_left_associative);
        if precedence == Precedence::Comparison
            && matches!(self.open.last(), Some(Open::Operator(..)))
        {
            let hint = "write `(a < x) & (x < b)`; `&` and `|` bind tighter than comparisons";
            let problem = Problem::new("comparisons cannot be chained").hint(hint);
            return Err(problem.at(self.text, token.span));
        }
        self.defer(action, precedence, token.span)
    }

    fn assign(&mut self) -> Result<Expect, Error> {
        self.pop_operators(|_| true);
        let (names, equals) = self.assignment.take().expect("the caller saw it");
        if self.lexer.peek().text == ";" {
            self.lexer.next();
        }
        if self.lexer.peek().kind == Kind::End {
            let problem = Problem::new("the text ends with an assignment, so it has no result");
            let hint = "end with an expression, as in `y = 2*x; y`, or compare with `==`";
            return Err(problem.hint(hint).at(self.text, equals));
        }
        self.count(&equals)?;
        if names.len() > 1 {
            self.emit(Action::Unpack(names.len()), equals);
        }
        names.into_iter().for_each(|name| self.emit(Action::Store, name));
        Ok(Expect::Statement)
    }

    /// Handles a token that follows an operand, and is no operator.
    fn punctuation(&mut self, token: Token<'_>) -> Result<Expect, Error> {
        self.pop_operators(|_| true);
        let text = self.text;
        let fail = |problem: Problem| problem.at(text, token.span.clone());
        let Some(Open::Bracket(bracket)) = self.open.last_mut() else {
            return match token.text {
                "" => Ok(Expect::Nothing),
                ";" if self.lexer.peek().kind == Kind::End => Ok(Expect::Nothing),
                ")" | "]" => {
                    Err(fail(Problem::new(format!("this `{}` closes nothing", token.text))))
                }
                _ => Err(fail(unexpected(&token, "an operator"))),
            };
        };
        let mut colons = 0;
        match (&mut bracket.role, token.text) {
            (role, "") => {
                let kind = if role.closer() == ")" { "parenthesis" } else { "bracket" };
                let problem = Problem::new(format!("this {kind} is never closed"));
                return Err(problem.at(text, bracket.span.clone()));
            }
            (Role::Index(colons @ (0 | 1)), ":") => {
                *colons += 1;
                return Ok(Expect::Operand);
            }
            (Role::Index(seen), "," | ")" | "]") => colons = std::mem::take(seen),
            (Role::Call(arguments), "," | ")" | "]") => arguments.push().map_err(fail)?,
            (_, "," | ")" | "]") => {}
            _ => return Err(fail(unexpected(&token, "an operator"))),
        }
        bracket.items += 1;
        bracket.has_comma |= token.text == ",";
        if colons > 0 {
            (colons..2).for_each(|_| self.emit(Action::None, token.span.clone()));
            self.emit(Action::Slice, token.span.clone());
        }
        if token.text == "," { Ok(Expect::Operand) } else { self.close(&token) }
    }

    fn begin(&mut self, role: Role, start: usize, span: Span) -> Result<Expect, Error> {
        if matches!(role, Role::Index(_) | Role::Call(_)) {
            self.count(&span)?;
        }
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            let message = format!("parentheses nest deeper than the limit of {MAX_DEPTH}");
            return Err(Problem::new(message).at(self.text, span));
        }
        self.open.push(Open::Bracket(Bracket { role, span, start, items: 0, has_comma: false }));
        Ok(Expect::Operand)
    }

    /// Ends the innermost bracket, all of whose items are finished.
    fn close(&mut self, token: &Token<'_>) -> Result<Expect, Error> {
        let Some(Open::Bracket(Bracket { role, span, start, items, has_comma })) = self.open.pop()
        else {
            unreachable!("the caller saw the bracket")
        };
        if token.text != role.closer() {
            let wanted = format!("`{}`", role.closer());
            return Err(unexpected(token, &wanted).at(self.text, token.span.clone()));
        }
        let actions = match role {
            Role::Group if items == 1 && !has_comma => Vec::new(),
            Role::Group => vec![Action::Tuple(items)],
            Role::List => vec![Action::List(items)],
            Role::Index(_) if has_comma => vec![Action::Tuple(items), Action::Index],
            Role::Index(_) => vec![Action::Index],
            Role::Call(arguments) => {
                let actions = arguments.finish(&self.text[span.clone()]);
                actions.map_err(|problem| problem.at(self.text, span.clone()))?
            }
        };
        let node = |action| Node { action, span: span.clone(), extent: start..token.span.end };
        self.nodes.extend(actions.into_iter().map(node));
        self.depth -= 1;
        self.start = start;
        Ok(Expect::Operator)
    }

    /// Keeps an operator until its last operand has been parsed.
    fn defer(
        &mut self,
        action: Action,
        precedence: Precedence,
        span: Span,
    ) -> Result<Expect, Error> {
        self.count(&span)?;
        self.open.push(Open::Operator(action, precedence, span));
        Ok(Expect::Operand)
    }

    /// Pops operators from the stack and emits them, while `done` holds of their precedence.
    fn pop_operators(&mut self, done: impl Fn(Precedence) -> bool) {
        let is_done =
            |open: &mut Open| matches!(*open, Open::Operator(_, precedence, _) if done(precedence));
        while let Some(Open::Operator(action, _, span)) = self.open.pop_if(is_done) {
            self.emit(action, span);
        }
    }

    fn emit(&mut self, action: Action, span: Span) {
        self.nodes.push(Node { action, extent: span.clone(), span });
    }

    /// Counts one operation against the limit.
    fn count(&mut self, span: &Span) -> Result<(), Error> {
        self.operations += 1;
        if self.operations <= MAX_OPERATIONS {
            return Ok(());
        }
        let message =
            format!("there are more operators and calls than the limit of {MAX_OPERATIONS}");
        Err(Problem::new(message).at(self.text, span.clone()))
    }
}

impl Role {
    fn closer(&self) -> &'static str {
        if matches!(self, Self::Group | Self::Call(_)) { ")" } else { "]" }
    }
}

fn unexpected(token: &Token<'_>, wanted: &str) -> Problem {
    if token.kind == Kind::End {
        return Problem::new(format!("expected {wanted}, but the expression ends"));
    }
    let problem = Problem::new(format!("expected {wanted}, but found {}", quote(token.text)));
    problem.clone().hint(match token.text {
        "and" | "&&" => "write `(a) & (b)`, or `logical_and(a, b)`",
        "or" | "||" => "write `(a) | (b)`, or `logical_or(a, b)`",
        "not" | "!" => "write `~(a)`, or `logical_not(a)`",
        "if" | "else" | "?" => "write `where(condition, a, b)`",
        "=" => "compare with `==`; only a name can be assigned to, as in `x = x + 1; x`",
        "," => "commas only separate items in brackets; the decimal point is `.`",
        "for" | "lambda" => "there are no loops or functions: work on whole arrays, as in `2 * x`",
        ";" => "only assignments come before the result, as in `m = mean(x); x - m`",
        ":" => "a slice stands directly in square brackets, and has two colons at most",
        _ if token.kind == Kind::Quoted => "leave out the quotation marks",
        "'" | "\"" | "‘" | "’" | "“" | "”" => "leave out the quotation marks",
        "−" | "–" | "—" => "write the ASCII `-`",
        "×" | "·" | "⋅" | "∗" => "write `*`",
        "÷" => "write `/`",
        "²" | "³" => "write powers with `**`",
        "≤" | "≥" | "≠" => "write `<=`, `>=` or `!=`",
        text if text == "(" || token.kind != Kind::Symbol => "a product needs its `*`",
        _ => return problem,
    })
}

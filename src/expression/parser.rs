//! From a formula's text to its tree, by recursive descent.
//!
//! R's operators bind in the order `^` (from the right), unary minus, `:`, `*` and `/`, `+` and `-`, comparisons, `|`.

use std::iter::Peekable;
use std::vec::IntoIter;

use super::function::FUNCTIONS;
use super::syntax::{COMPARISONS, Comparison, INFINITY, continues_name, starts_name, suggestion};
use super::{Argument, Expr, Function, Operator, Position, Syntax, fault};
use crate::error::{Error, Reason, Result};

/// Far deeper than anyone writes, and shallow enough for the recursion of every later step.
const MAX_DEPTH: usize = 50;

/// The operators of each level of precedence, loosest first.
const CHAINS: [&[(char, Operator)]; 3] = [
    &[('+', Operator::Plus), ('-', Operator::Minus)],
    &[('*', Operator::Times), ('/', Operator::Over)],
    &[(':', Operator::Colon)],
];

/// The two sides of `text`.
pub fn formula(text: &str) -> Result<(Expr, Expr)> {
    let mut parser = Parser::new(text, |_| true)?;
    if parser.next_is('~') || !parser.tokens.clone().any(|(token, _)| token == Lexeme::Sign('~')) {
        let problem = "has no response; write it as response ~ terms, such as y ~ x";
        return Err(Error::new(Reason::InvalidParameter, "formula", problem));
    }
    let response = parser.comparison()?;
    parser.expect('~', "where an operator or ~ should be")?;
    let right = parser.grouped()?;
    parser.finish().map(|()| (response, right))
}

impl Expr {
    /// Parses arithmetic as a model stores it.
    pub fn parse(text: &str) -> Result<Self> {
        let whole = Self::parse_any(text, |function| function.arity().is_some())?;
        whole.check_arithmetic().map(|()| whole)
    }

    /// Parses the right side of a curve's formula.
    pub fn parse_curve(text: &str) -> Result<Self> {
        let whole = Self::parse_any(text, |_| true)?;
        whole.check_curve().map(|()| whole)
    }

    fn parse_any(text: &str, is_offered: fn(Function) -> bool) -> Result<Self> {
        let mut parser = Parser::new(text, is_offered)?;
        let whole = parser.comparison()?;
        parser.finish().map(|()| whole)
    }
}

#[derive(Clone, PartialEq)]
enum Lexeme {
    Number(f64),
    Name(String),
    Text(String),
    Dot,
    Sign(char),
    Comparison(Comparison),
}

/// The token that `rest` starts with, and its length in bytes.
fn token(rest: &str, position: usize) -> Result<(Lexeme, usize)> {
    let span = |from: usize, within: fn(char) -> bool| {
        rest[from..].find(|c| !within(c)).map_or(rest.len(), |end| from + end)
    };
    let first = rest.chars().next().unwrap_or_default();
    if rest.strip_prefix('.').unwrap_or(rest).starts_with(|c: char| c.is_ascii_digit()) {
        let mut end = span(0, continues_name);
        if rest[..end].ends_with(['e', 'E']) && rest[end..].starts_with(['+', '-']) {
            end = span(end + 1, continues_name);
        }
        let value = rest[..end].parse().ok().filter(|value: &f64| value.is_finite());
        let why = "which is not a finite number. A name that starts with a digit needs backticks";
        return Ok((Lexeme::Number(value.ok_or_else(|| fault(&rest[..end], position, why))?), end));
    }
    if let Some(&(sign, comparison)) = COMPARISONS.iter().find(|(sign, _)| rest.starts_with(sign)) {
        return Ok((Lexeme::Comparison(comparison), sign.len()));
    }
    match first {
        '`' | '"' | '\'' => {
            let (text, length) = enclosed(rest, first)
                .ok_or_else(|| fault(&first.to_string(), position, "which is never closed"))?;
            Ok((if first == '`' { Lexeme::Name(text) } else { Lexeme::Text(text) }, length))
        }
        '*' if rest.starts_with("**") => Ok((Lexeme::Sign('^'), 2)),
        '~' | '+' | '-' | '*' | '/' | ':' | '^' | '(' | ')' | ',' | '=' | '|' => {
            Ok((Lexeme::Sign(first), 1))
        }
        _ if starts_name(first) => {
            let name = &rest[..span(0, continues_name)];
            Ok((if name == "." { Lexeme::Dot } else { Lexeme::Name(name.to_owned()) }, name.len()))
        }
        '&' => {
            let why = "which has no meaning in a formula. For both of two tests, multiply them. A name that holds it needs backticks";
            Err(fault("&", position, why))
        }
        _ => {
            let why = "which has no meaning in a formula. A name that holds it needs backticks";
            Err(fault(&first.to_string(), position, why))
        }
    }
}

/// The text that `rest` starts with, between two of `quote`. A backslash escapes the next character.
fn enclosed(rest: &str, quote: char) -> Option<(String, usize)> {
    let (mut name, mut characters) = (String::new(), rest.char_indices().skip(1));
    loop {
        match characters.next()? {
            (end, found) if found == quote => return Some((name, end + 1)),
            (_, '\\') => name.push(characters.next()?.1),
            (_, other) => name.push(other),
        }
    }
}

struct Parser<'a> {
    text: &'a str,
    tokens: Peekable<IntoIter<(Lexeme, Position)>>,
    depth: usize,
    /// Whether a function is of use in this text, and so may be offered in place of an unknown one.
    is_offered: fn(Function) -> bool,
}

impl<'a> Parser<'a> {
    fn new(text: &'a str, is_offered: fn(Function) -> bool) -> Result<Self> {
        let (mut tokens, mut end, mut position) = (Vec::new(), 0, 1);
        while let rest = text[end..].trim_start()
            && !rest.is_empty()
        {
            let start = text.len() - rest.len();
            position += text[end..start].chars().count();
            let (token, length) = token(rest, position)?;
            end = start + length;
            tokens.push((token, Position { character: position, bytes: start..end }));
            position += text[start..end].chars().count();
        }
        Ok(Self { text, tokens: tokens.into_iter().peekable(), depth: 0, is_offered })
    }

    fn next_is(&mut self, sign: char) -> bool {
        self.tokens.peek().is_some_and(|(token, _)| *token == Lexeme::Sign(sign))
    }

    fn take(&mut self, sign: char) -> Option<Position> {
        self.tokens.next_if(|(token, _)| *token == Lexeme::Sign(sign)).map(|(_, place)| place)
    }

    /// Refuses the next token, or the end of the text.
    fn unexpected(&mut self, why: &str) -> Error {
        match self.tokens.peek() {
            Some((_, place)) => fault(&self.text[place.bytes.clone()], place.character, why),
            None => {
                let problem = format!("ends at position {}, {why}", self.text.chars().count() + 1);
                Error::new(Reason::InvalidParameter, "formula", problem)
            }
        }
    }

    fn expect(&mut self, sign: char, why: &str) -> Result<()> {
        self.take(sign).map(drop).ok_or_else(|| self.unexpected(why))
    }

    fn finish(&mut self) -> Result<()> {
        match self.tokens.peek() {
            None => Ok(()),
            Some((Lexeme::Name(_), _)) => {
                Err(self
                    .unexpected("where an operator should be. A name with spaces needs backticks"))
            }
            Some(_) => Err(self.unexpected("where an operator or the end should be")),
        }
    }

    fn grouped(&mut self) -> Result<Expr> {
        let terms = self.comparison()?;
        if self.take('|').is_none() {
            return Ok(terms);
        }
        let (is_double, groups) = (self.take('|').is_some(), self.comparison()?.into());
        if self.next_is('|') {
            return Err(self.unexpected("after another. Absorb factors as y ~ x | a + b, and put each random term in parentheses"));
        }
        let place = terms.place.clone();
        Ok(Expr { kind: Syntax::Grouped { terms: terms.into(), groups, is_double }, place })
    }

    fn comparison(&mut self) -> Result<Expr> {
        let left = self.chain(0)?;
        let Some(&(Lexeme::Comparison(comparison), _)) = self.tokens.peek() else {
            return Ok(left);
        };
        self.tokens.next();
        let right = self.chain(0)?;
        if let Some((Lexeme::Comparison(_), _)) = self.tokens.peek() {
            return Err(
                self.unexpected("after another comparison. For both, write (a < b) * (b < c)")
            );
        }
        let place = left.place.clone();
        Ok(Expr {
            kind: Syntax::Chain(left.into(), vec![(Operator::Compare(comparison), right)]),
            place,
        })
    }

    fn chain(&mut self, level: usize) -> Result<Expr> {
        let Some(operators) = CHAINS.get(level) else { return self.signed() };
        let (first, mut rest) = (self.chain(level + 1)?, Vec::new());
        while let Some(&(_, operator)) =
            operators.iter().find(|(sign, _)| self.take(*sign).is_some())
        {
            rest.push((operator, self.chain(level + 1)?));
        }
        let place = first.place.clone();
        Ok(if rest.is_empty() {
            first
        } else {
            Expr { kind: Syntax::Chain(first.into(), rest), place }
        })
    }

    /// Every kind of nesting passes through here, so this is where its depth is counted.
    fn signed(&mut self) -> Result<Expr> {
        if self.depth == MAX_DEPTH {
            let problem = format!("is nested more than {MAX_DEPTH} deep, which is the limit");
            return Err(Error::new(Reason::LimitExceeded, "formula", problem));
        }
        self.depth += 1;
        let whole = if let Some(place) = self.take('-') {
            Expr { kind: Syntax::Negate(self.signed()?.into()), place }
        } else if self.take('+').is_some() {
            self.signed()?
        } else {
            let base = self.atom()?;
            match self.take('^') {
                Some(_) => Expr {
                    place: base.place.clone(),
                    kind: Syntax::Power(base.into(), self.signed()?.into()),
                },
                None => base,
            }
        };
        self.depth -= 1;
        Ok(whole)
    }

    fn atom(&mut self) -> Result<Expr> {
        let starts_atom = |(token, _): &(Lexeme, _)| {
            matches!(
                token,
                Lexeme::Number(_)
                    | Lexeme::Name(_)
                    | Lexeme::Text(_)
                    | Lexeme::Dot
                    | Lexeme::Sign('(')
            )
        };
        let Some((token, place)) = self.tokens.next_if(starts_atom) else {
            return Err(self.unexpected("where a name, a number or ( should be"));
        };
        let kind = match token {
            Lexeme::Number(value) => Syntax::Number(value),
            Lexeme::Text(label) => Syntax::Text(label),
            Lexeme::Dot => Syntax::Dot,
            Lexeme::Name(name) if self.take('(').is_some() => {
                let (function, mut arguments) = (self.function(&name, &place)?, self.arguments()?);
                for Argument { value, .. } in
                    arguments.iter_mut().filter(|_| function == Function::Combine)
                {
                    *value =
                        value.with_constants(&|name| (name == INFINITY).then_some(f64::INFINITY));
                }
                Syntax::Call(function, arguments)
            }
            Lexeme::Name(name) => Syntax::Name(name),
            Lexeme::Sign(_) | Lexeme::Comparison(_) => {
                let inner = self.grouped()?;
                self.expect(')', "where an operator or ) should be")?;
                Syntax::Group(inner.into())
            }
        };
        Ok(Expr { kind, place })
    }

    fn function(&self, name: &str, place: &Position) -> Result<Function> {
        let found = FUNCTIONS.iter().find(|(known, _)| *known == name);
        found.map(|(_, function)| *function).ok_or_else(|| {
            let offered = FUNCTIONS.iter().filter(|(_, function)| (self.is_offered)(*function));
            let advice = suggestion(name, offered.map(|(known, _)| *known));
            fault(name, place.character, format_args!("which is no known function; {advice}"))
        })
    }

    /// What stands between a function's parentheses, and the closing one.
    fn arguments(&mut self) -> Result<Vec<Argument>> {
        let mut arguments = Vec::new();
        loop {
            let value = self.comparison()?;
            let keyword = value.as_name().filter(|_| self.take('=').is_some()).map(str::to_owned);
            let value = if keyword.is_some() { self.comparison()? } else { value };
            arguments.push(Argument { keyword, value });
            if self.take(',').is_none() {
                self.expect(')', "where an operator, a comma or ) should be")?;
                return Ok(arguments);
            }
        }
    }
}

//! Which trees are arithmetic, and not a formula's terms.

use super::{Expr, Function, Graph, NodeId, Operator, Program, Registers, Rounding, Syntax, Tape};
use crate::error::{Error, Number, Result, quoted};
use crate::numeric::Isa;

impl Expr {
    /// Refuses what has a meaning only among terms.
    pub(crate) fn check_arithmetic(&self) -> Result<()> {
        match &self.kind {
            Syntax::Dot => {
                return Err(
                    self.refuse("which stands for columns, and so cannot be calculated with")
                );
            }
            _ if self.as_label_test().is_some() => return Ok(()),
            Syntax::Text(_) => {
                let why = "but a label in quotes can only be compared with a column, by == or !=. A column's name takes backticks";
                return Err(self.refuse(why));
            }
            Syntax::Grouped { .. } => {
                return Err(
                    self.refuse("where | has no meaning. For either of two tests, use pmax")
                );
            }
            Syntax::Call(Function::Combine, _) => {
                return Err(
                    self.refuse("but c() only lists the knots of a spline or the breaks of cut")
                );
            }
            Syntax::Chain(_, rest) if rest[0].0 == Operator::Colon => {
                return Err(self.refuse("where : has no meaning; multiply with *"));
            }
            Syntax::Call(Function::Named(_), _) => {
                let why = "which must be the whole right side, with one argument, under the estimator curve";
                return Err(self.refuse(why));
            }
            Syntax::Call(Function::Surv, _) => {
                let why =
                    "which must be the whole left side, as Surv(time, event), under the loss cox";
                return Err(self.refuse(why));
            }
            Syntax::Call(function, arguments) => {
                let Some(arity) = function.arity() else {
                    return Err(self.refuse("which must be a term of its own, on the right side"));
                };
                let is_named = arguments.iter().any(|argument| argument.keyword.is_some());
                if is_named || !arity.contains(&arguments.len()) {
                    let wanted = match (*arity.start(), *arity.end()) {
                        (1, 1) => "one unnamed argument",
                        (2, 2) => "two unnamed arguments",
                        (3, 3) => "three unnamed arguments",
                        _ => "two or more unnamed arguments",
                    };
                    return Err(self.refuse(format_args!("but {} takes {wanted}", function.name())));
                }
            }
            _ => {}
        }
        self.parts().into_iter().try_for_each(Self::check_arithmetic)
    }

    /// Refuses it unless it is arithmetic, or a named curve of some.
    pub(crate) fn check_curve(&self) -> Result<()> {
        self.as_named_curve().map_or(self, |(_, argument)| argument).check_arithmetic()
    }

    /// The innermost part that has no finite value, where `value_of` gives this one none. The branch
    /// that `ifelse` does not take is passed over.
    pub(crate) fn culprit(&self, value_of: &impl Fn(&Self) -> Result<f64>) -> Result<&Self> {
        let mut parts = self.parts();
        parts.retain(|_| self.as_label_test().is_none());
        if let Syntax::Call(Function::IfElse, _) = self.kind {
            parts.remove(if value_of(parts[0])? == 0.0 { 1 } else { 2 });
        }
        for part in parts {
            if !value_of(part)?.is_finite() {
                return part.culprit(value_of);
            }
        }
        Ok(self)
    }

    /// Why it has no finite value at these `inputs`, unless it has one. `whose` follows a position in its text.
    pub(crate) fn explain(
        &self,
        whose: &str,
        lower: &dyn Fn(&mut Graph, &Self) -> Result<NodeId>,
        inputs: &dyn Fn(usize) -> f64,
    ) -> Option<String> {
        let value_of = |part: &Self| {
            let (mut graph, mut registers) = (Graph::new(Rounding::Fast), Registers::default());
            let value = lower(&mut graph, part)?;
            let program = Program::new(&graph, &[value]);
            program.prepare(1, &mut registers);
            program.run(Isa::best(), &mut registers, 1, |input, out| out.fill(inputs(input)));
            Ok(program.output(0, &registers)[0])
        };
        value_of(self).ok().filter(|value: &f64| !value.is_finite())?;
        let part = self.culprit(&value_of).ok()?;
        let place =
            format!("{} at position {}{whose}", quoted(&part.to_string()), part.place.character);
        Some(match &part.kind {
            Syntax::Call(function, arguments) => {
                let argument = Number(value_of(&arguments[0].value).ok()?);
                format!(
                    "{place} has the argument {argument}, and {} takes {}",
                    function.name(),
                    function.domain()
                )
            }
            _ => format!("{place} is {}", Number(value_of(part).ok()?)),
        })
    }

    /// Its value, for an argument that may name no column.
    pub(crate) fn constant(&self) -> Result<f64> {
        self.check_arithmetic()?;
        if !self.names().is_empty() {
            return Err(self.refuse("where a number should be"));
        }
        let mut value = [0.0];
        Tape::new(self, &mut |_| Err(Error::internal()))?.values(&|_, _, _| {}, &mut value);
        Ok(value[0])
    }
}

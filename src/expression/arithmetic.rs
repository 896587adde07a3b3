//! Which trees are arithmetic, and not a formula's terms.

use super::{Expr, Function, Operator, Syntax, Tape};
use crate::error::{Error, Result};

impl Expr {
    /// Refuses what has a meaning only among terms.
    pub(crate) fn check_arithmetic(&self) -> Result<()> {
        match &self.kind {
            Syntax::Dot => {
                return Err(
                    self.refuse("which stands for columns, and so cannot be calculated with")
                );
            }
            Syntax::Chain(_, rest) if rest[0].0 == Operator::Colon => {
                return Err(self.refuse("where : has no meaning; multiply with *"));
            }
            Syntax::Call(Function::Named(_), _) => {
                let why = "which must be the whole right side, with one argument, under the estimator curve";
                return Err(self.refuse(why));
            }
            Syntax::Call(function, _) if function.scalar().is_none() => {
                return Err(self.refuse("which must be a term of its own, on the right side"));
            }
            Syntax::Call(function, arguments)
                if arguments.len() > 1 || arguments[0].keyword.is_some() =>
            {
                return Err(
                    self.refuse(format_args!("but {} takes one unnamed argument", function.name()))
                );
            }
            _ => {}
        }
        self.parts().into_iter().try_for_each(Self::check_arithmetic)
    }

    /// Refuses it unless it is arithmetic, or a named curve of some.
    pub(crate) fn check_curve(&self) -> Result<()> {
        self.as_named_curve().map_or(self, |(_, argument)| argument).check_arithmetic()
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

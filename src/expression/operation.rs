//! The operations that a program is made of, each on a block of rows.
//!
//! NaN in gives NaN out, even through a comparison, so that a value outside a domain is never lost.

use bytemuck::cast_slice_mut;

use crate::numeric::{Dtype, Elementary, Float, Isa, Real, WIDEST, dispatch_interleaved, special};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    Add,
    Subtract,
    Multiply,
    Divide,
    /// The product of the chain rule. It is 0 if either factor is, whatever the other holds.
    Chain,
    Less,
    AtMost,
    Equal,
    /// The second operand, or the third where the first is 0.
    Select,
    Abs,
    Sign,
    Sqrt,
    Exp,
    Expm1,
    Ln,
    Ln1p,
    /// By the C library, one row at a time.
    Power,
    Scalar(ScalarFunction),
}

/// A function that is computed one row at a time, in float64.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ScalarFunction {
    Exp,
    Expm1,
    Ln,
    Ln1p,
    Log2,
    Log10,
    Sin,
    Cos,
    Atan,
    Lgamma,
    Digamma,
    Trigamma,
    Pnorm,
    LogPnorm,
    InverseMills,
    InverseMillsExcess,
}

impl ScalarFunction {
    fn pointer(self) -> fn(f64) -> f64 {
        match self {
            Self::Exp => f64::exp,
            Self::Expm1 => f64::exp_m1,
            Self::Ln => f64::ln,
            Self::Ln1p => f64::ln_1p,
            Self::Log2 => f64::log2,
            Self::Log10 => f64::log10,
            Self::Sin => f64::sin,
            Self::Cos => f64::cos,
            Self::Atan => f64::atan,
            Self::Lgamma => libm::lgamma,
            Self::Digamma => special::digamma,
            Self::Trigamma => special::trigamma,
            Self::Pnorm => special::pnorm,
            Self::LogPnorm => special::log_pnorm,
            Self::InverseMills => special::inverse_mills,
            Self::InverseMillsExcess => special::inverse_mills_excess,
        }
    }
}

/// An operation, with the registers of its operands and its result. Unused operands repeat the first.
#[derive(Clone, Copy, Debug)]
pub struct Instruction {
    pub operation: Operation,
    pub operands: [usize; 3],
    pub result: usize,
}

impl Operation {
    pub fn of_constants(self, operands: [f64; 3]) -> f64 {
        let mut cells = operands.map(|value| [value; WIDEST]);
        let instruction = Instruction { operation: self, operands: [0, 1, 2], result: 0 };
        execute(Isa::best(), &[instruction], cells.as_flattened_mut(), WIDEST, 1);
        cells[0][0]
    }
}

/// Runs the `instructions` on the first `rows` of registers that lie `stride` apart, a multiple of [`WIDEST`].
pub fn execute<T: Float>(
    isa: Isa,
    instructions: &[Instruction],
    cells: &mut [T],
    stride: usize,
    rows: usize,
) {
    match T::DTYPE {
        Dtype::Float32 => dispatch_interleaved!(isa, simd, R of f32 => {
            for instruction in instructions {
                apply::<R>(simd, instruction, cast_slice_mut(cells), stride, rows);
            }
        }),
        _ => dispatch_interleaved!(isa, simd, R of f64 => {
            for instruction in instructions {
                apply::<R>(simd, instruction, cast_slice_mut(cells), stride, rows);
            }
        }),
    }
}

#[inline(always)]
fn apply<R: Real>(
    simd: R::Simd,
    instruction: &Instruction,
    cells: &mut [R::Scalar],
    stride: usize,
    rows: usize,
) {
    let ([first, second, third], result) = (instruction.operands, instruction.result * stride);
    let [first, second, third] = [first * stride, second * stride, third * stride];
    // The choice of operation stays outside the loop over rows, and a closure would lose the instruction set.
    macro_rules! each {
        ($($name:ident at $start:ident),+ => $body:expr) => {
            for vector in 0..rows.div_ceil(R::LANES) {
                let row = vector * R::LANES;
                $(let $name = R::load(simd, &cells[$start + row..]);)+
                $body.store(&mut cells[result + row..][..R::LANES]);
            }
        };
    }
    match instruction.operation {
        Operation::Add => each!(a at first, b at second => (a + b)),
        Operation::Subtract => each!(a at first, b at second => (a - b)),
        Operation::Multiply => each!(a at first, b at second => (a * b)),
        Operation::Divide => each!(a at first, b at second => (a / b)),
        Operation::Chain => {
            each!(a at first, b at second => R::select(a.eq(0.0) | b.eq(0.0), 0.0, a * b))
        }
        Operation::Less => each!(a at first, b at second => verdict::<R>(a.lt(b), b.le(a), a)),
        Operation::AtMost => each!(a at first, b at second => verdict::<R>(a.le(b), b.lt(a), a)),
        Operation::Equal => {
            each!(a at first, b at second => verdict::<R>(a.eq(b), a.lt(b) | b.lt(a), a))
        }
        Operation::Select => {
            each!(test at first, a at second, b at third => R::select(test.eq(0.0), b, unless_nan(test, a)))
        }
        Operation::Abs => each!(x at first => x.abs()),
        Operation::Sign => each!(x at first => x.sign()),
        Operation::Sqrt => each!(x at first => x.sqrt()),
        Operation::Exp => each!(x at first => unless_nan(x, x.exp())),
        Operation::Expm1 => each!(x at first => unless_nan(x, x.exp_m1())),
        Operation::Ln => each!(x at first => R::select(x.ge(0.0), x.ln(), f64::NAN)),
        Operation::Ln1p => each!(x at first => R::select(x.ge(-1.0), x.ln_1p(), f64::NAN)),
        Operation::Power => by_row(cells, [first, second, result], rows, &power),
        Operation::Scalar(function) => {
            let function = function.pointer();
            by_row(cells, [first, first, result], rows, &|x, _| function(x));
        }
    }
}

/// 1 where it `holds`, 0 where it `fails`, and NaN elsewhere.
#[inline(always)]
fn verdict<R: Real>(holds: R::Mask, fails: R::Mask, like: R) -> R {
    R::select(holds, 1.0, R::select(fails, 0.0, like.splat(f64::NAN)))
}

#[inline(always)]
fn unless_nan<R: Real>(operand: R, result: R) -> R {
    R::select(operand.eq(operand), result, operand)
}

fn by_row<T: Float>(
    cells: &mut [T],
    [first, second, result]: [usize; 3],
    rows: usize,
    function: &dyn Fn(f64, f64) -> f64,
) {
    for row in 0..rows {
        cells[result + row] =
            T::from_f64(function(cells[first + row].to_f64(), cells[second + row].to_f64()));
    }
}

/// The C library's gives 1 for NaN to the power 0, and for 1 to the power NaN.
fn power(base: f64, exponent: f64) -> f64 {
    if base.is_nan() || exponent.is_nan() { f64::NAN } else { base.powf(exponent) }
}

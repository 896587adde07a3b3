//! Where a loss puts its results: unweighted, and in the form that was asked for.

use crate::error::Result;
use crate::loss::{Batch, Hessian};
use crate::numeric::{Context, Float};

/// A loss near one sample. Each `out` has the sample's length and starts at 0, so a loss whose
/// second derivatives vanish has nothing to say of them.
pub trait SampleDerivatives<T: Float> {
    fn value(&self) -> f64;
    fn gradient(&self, out: &mut [T]);
    fn diagonal(&self, _out: &mut [T]) {}
    /// The hessian times `vector`, at a small multiple of the gradient's cost.
    fn product(&self, _vector: &[T], _out: &mut [T]) {}
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum HessianForm {
    None,
    Diagonal,
    Block,
    Product,
}

impl HessianForm {
    pub fn of(batch: &Batch<'_>) -> Self {
        match batch.hessian {
            Hessian::None => Self::None,
            Hessian::Diagonal => Self::Diagonal,
            Hessian::Block => Self::Block,
            Hessian::VectorProduct(_) => Self::Product,
        }
    }

    /// The number of elements in the hessian of one sample of `width`.
    pub fn length(self, width: usize) -> usize {
        match self {
            Self::None => 0,
            Self::Block => width * width,
            Self::Diagonal | Self::Product => width,
        }
    }
}

/// The results of some samples, side by side. Those not asked for are empty.
pub struct Output<'a, T> {
    pub form: HessianForm,
    pub width: usize,
    pub vectors: &'a [T],
    pub values: Vec<f64>,
    pub gradients: Vec<T>,
    pub hessians: Vec<T>,
}

impl<'a, T: Float> Output<'a, T> {
    pub fn new(batch: &Batch<'_>, count: usize, width: usize, vectors: &'a [T]) -> Self {
        let (form, zeros) =
            (HessianForm::of(batch), |length: usize| bytemuck::zeroed_vec(count * length));
        Self {
            form,
            width,
            vectors,
            values: vec![0.0; count],
            gradients: zeros(if batch.gradient { width } else { 0 }),
            hessians: zeros(form.length(width)),
        }
    }

    /// Whether more than the value is wanted.
    pub fn wants_derivatives(&self) -> bool {
        !self.gradients.is_empty() || self.form != HessianForm::None
    }

    /// The gradient of `row`, or room for nothing if it is not wanted.
    #[inline(always)]
    pub fn gradient(&mut self, row: usize) -> &mut [T] {
        self.gradients.get_mut(row * self.width..(row + 1) * self.width).unwrap_or_default()
    }

    #[inline(always)]
    pub fn take(&mut self, row: usize, expansion: &impl SampleDerivatives<T>) {
        self.take_gradient(row, expansion);
        if self.form != HessianForm::None {
            self.take_hessian(row, expansion);
        }
    }

    /// As [`Output::take`], for a loss whose block takes so long that it must notice a cancellation.
    pub fn take_slowly(
        &mut self,
        row: usize,
        expansion: &impl SampleDerivatives<T>,
        context: &Context,
    ) -> Result<()> {
        self.take_gradient(row, expansion);
        if self.form == HessianForm::Diagonal {
            self.take_hessian(row, expansion);
            return context.proceed();
        }
        self.take_products(row, context, |vector, out| expansion.product(vector, out))
    }

    #[inline(always)]
    fn take_gradient(&mut self, row: usize, expansion: &impl SampleDerivatives<T>) {
        self.values[row] = expansion.value();
        if !self.gradients.is_empty() {
            expansion.gradient(self.gradient(row));
        }
    }

    #[inline(always)]
    fn take_hessian(&mut self, row: usize, expansion: &impl SampleDerivatives<T>) {
        let (width, length) = (self.width, self.form.length(self.width));
        let out = &mut self.hessians[row * length..][..length];
        match self.form {
            HessianForm::Diagonal => expansion.diagonal(out),
            HessianForm::Product => expansion.product(&self.vectors[row * width..][..width], out),
            _ => block(width, out, &mut |unit, column| expansion.product(unit, column)),
        }
    }

    /// For a loss with no cheap diagonal: takes the hessian of `row` from products alone.
    pub fn take_products(
        &mut self,
        row: usize,
        context: &Context,
        mut product: impl FnMut(&[T], &mut [T]),
    ) -> Result<()> {
        let (width, length) = (self.width, self.form.length(self.width));
        let out = &mut self.hessians[row * length..][..length];
        let mut product =
            |vector: &[T], out: &mut [T]| context.proceed().map_or((), |()| product(vector, out));
        match self.form {
            HessianForm::None => {}
            HessianForm::Product => product(&self.vectors[row * width..][..width], out),
            HessianForm::Block => block(width, out, &mut product),
            HessianForm::Diagonal => {
                let (mut unit, mut column) = (vec![T::default(); width], vec![T::default(); width]);
                for (index, out) in out.iter_mut().enumerate() {
                    unit[index] = T::from_f64(1.0);
                    column.fill(T::default());
                    product(&unit, &mut column);
                    (*out, unit[index]) = (column[index], T::default());
                }
            }
        }
        context.proceed()
    }
}

/// A hessian from its products with the unit vectors, made symmetric to the last bit.
fn block<T: Float>(width: usize, out: &mut [T], product: &mut dyn FnMut(&[T], &mut [T])) {
    let mut unit = vec![T::default(); width];
    for (index, column) in out.chunks_exact_mut(width).enumerate() {
        unit[index] = T::from_f64(1.0);
        product(&unit, column);
        unit[index] = T::default();
    }
    symmetrise(width, out);
}

pub fn symmetrise<T: Float>(width: usize, block: &mut [T]) {
    for row in 1..width {
        for column in 0..row {
            block[column * width + row] = block[row * width + column];
        }
    }
}

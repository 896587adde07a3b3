//! The tensors of each reply that may be large, and are handed over without a copy.

use lossd::api::pb;
use prost::Message;

type Tensors<'a> = Vec<(&'static str, &'a mut Option<pb::Tensor>)>;

pub trait Reply: Message {
    /// Each with the name of its field.
    fn tensors(&mut self) -> Tensors<'_>;
}

macro_rules! replies {
    ($($reply:ident: $($field:ident),*;)*) => {$(
        impl Reply for pb::$reply {
            fn tensors(&mut self) -> Tensors<'_> {
                vec![$((stringify!($field), &mut self.$field)),*]
            }
        }
    )*};
}

replies! {
    EvaluateResponse: losses, gradient, hessian, group_ids, group_losses, group_weights;
    ProximalResponse: point;
    FitResponse: fitted, residuals, robust_weights, outlier_scores, covariance;
    PredictResponse: score, response;
    // The package joins these from several parts, which copies them anyway.
    BoostResponse:;
    LinearObjectiveResponse:;
    EvaluateBatchResponse:;
    FitBatchResponse:;
    PredictBatchResponse:;
    ListLossesResponse:;
    // These take far longer to compute than to copy.
    SmoothResponse:;
    SmoothBatchResponse:;
    CompleteResponse:;
    BarycenterResponse:;
    CenterResponse:;
}

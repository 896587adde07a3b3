//! The handlers of `LossService`.

use tonic::{Request, Response, Status};

use super::{catalogue, pb};
use crate::engine::Engine;

/// Serves `lossd.v1.LossService`.
#[derive(Clone, Debug)]
pub struct LossHandler(pub Engine);

#[tonic::async_trait]
impl pb::loss_service_server::LossService for LossHandler {
    async fn evaluate(
        &self,
        request: Request<pb::EvaluateRequest>,
    ) -> Result<Response<pb::EvaluateResponse>, Status> {
        let request = request.into_inner();
        Ok(self.0.run(request.work()?, move |context| request.answer(context)).await?.into())
    }

    async fn list_losses(
        &self,
        _: Request<pb::ListLossesRequest>,
    ) -> Result<Response<pb::ListLossesResponse>, Status> {
        Ok(pb::ListLossesResponse { losses: catalogue().to_vec() }.into())
    }
}

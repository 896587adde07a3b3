//! The handlers of `LossService`.

use tonic::metadata::MetadataMap;
use tonic::{Extensions, Request, Response, Status};

use super::{bulk, catalogue, pb};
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
        let mut reply = self.0.run(request.work()?, move |context| request.answer(context)).await?;
        let mut extensions = Extensions::new();
        bulk::detach(
            [(2, &mut reply.losses), (3, &mut reply.gradient), (4, &mut reply.hessian)],
            &mut extensions,
        );
        Ok(Response::from_parts(MetadataMap::new(), reply, extensions))
    }

    async fn list_losses(
        &self,
        _: Request<pb::ListLossesRequest>,
    ) -> Result<Response<pb::ListLossesResponse>, Status> {
        Ok(pb::ListLossesResponse { losses: catalogue().to_vec() }.into())
    }
}

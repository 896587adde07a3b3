//! The handlers of `FitService`.

use tonic::{Request, Response, Status};

use super::pb;
use crate::engine::Engine;

/// Serves `lossd.v1.FitService`.
#[derive(Clone, Debug)]
pub struct FitHandler(pub Engine);

#[tonic::async_trait]
impl pb::fit_service_server::FitService for FitHandler {
    async fn fit(
        &self,
        request: Request<pb::FitRequest>,
    ) -> Result<Response<pb::FitResponse>, Status> {
        let request = request.into_inner();
        Ok(self.0.run(request.work()?, move |context| request.answer(context)).await?.into())
    }
}

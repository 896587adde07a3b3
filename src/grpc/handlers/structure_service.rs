//! The handlers of `StructureService`.

use tonic::Request;

use super::{Handler, Reply};
use crate::grpc::pb;

#[tonic::async_trait]
impl pb::structure_service_server::StructureService for Handler {
    async fn smooth(&self, request: Request<pb::SmoothRequest>) -> Reply<pb::SmoothResponse> {
        self.unary(request).await
    }

    async fn smooth_batch(
        &self,
        request: Request<pb::SmoothBatchRequest>,
    ) -> Reply<pb::SmoothBatchResponse> {
        self.unary(request).await
    }

    async fn complete(&self, request: Request<pb::CompleteRequest>) -> Reply<pb::CompleteResponse> {
        self.unary(request).await
    }

    async fn barycenter(
        &self,
        request: Request<pb::BarycenterRequest>,
    ) -> Reply<pb::BarycenterResponse> {
        self.unary(request).await
    }

    async fn center(&self, request: Request<pb::CenterRequest>) -> Reply<pb::CenterResponse> {
        self.unary(request).await
    }
}

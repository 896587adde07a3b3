//! What the server offers beside its own two services.

use lossd::grpc::{Call, pb};
use serde_json::json;
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};

use crate::support::*;

#[tokio::test]
async fn health_is_serving_overall_and_for_each_service() {
    let server = Server::start(&[]).await;
    for service in ["", "lossd.v1.LossService", "lossd.v1.FitService"] {
        let reply = HealthClient::new(server.channel())
            .check(HealthCheckRequest { service: service.into() })
            .await;
        assert_eq!(reply.unwrap().into_inner().status(), ServingStatus::Serving);
    }
}

macro_rules! reflection_test {
    ($name:ident, $version:ident) => {
        #[tokio::test]
        async fn $name() {
            use tonic_reflection::pb::$version::{
                ServerReflectionRequest, server_reflection_client::ServerReflectionClient,
                server_reflection_request::MessageRequest,
                server_reflection_response::MessageResponse,
            };
            let server = Server::start(&[]).await;
            let symbols = [
                "lossd.v1.LossService",
                "lossd.v1.FitService",
                "grpc.health.v1.Health",
                "google.rpc.BadRequest",
            ];
            let requests = symbols.map(|symbol| ServerReflectionRequest {
                message_request: Some(MessageRequest::FileContainingSymbol(symbol.into())),
                ..Default::default()
            });
            let mut client = ServerReflectionClient::new(server.channel());
            let mut replies = client
                .server_reflection_info(tokio_stream::iter(requests))
                .await
                .unwrap()
                .into_inner();
            for symbol in symbols {
                let reply = replies.message().await.unwrap().unwrap().message_response;
                assert!(
                    matches!(reply, Some(MessageResponse::FileDescriptorResponse(_))),
                    "{symbol}"
                );
            }
        }
    };
}
reflection_test!(reflection_v1_describes_services_and_error_details, v1);
reflection_test!(reflection_v1alpha_describes_services_and_error_details, v1alpha);

#[tokio::test]
async fn every_loss_is_described_in_full() {
    let server = Server::start(&[]).await;
    let losses =
        server.losses().list_losses(pb::ListLossesRequest {}).await.unwrap().into_inner().losses;
    for loss in &losses {
        let parts = [
            &loss.family,
            &loss.summary,
            &loss.formula,
            &loss.prediction,
            &loss.target,
            &loss.source,
        ];
        assert!(parts.iter().all(|part| !part.is_empty()), "{loss:?}");
        assert!(loss.parameters.iter().all(|parameter| !parameter.summary.is_empty()), "{loss:?}");
    }
    let huber = losses.iter().find(|loss| loss.name == "huber").unwrap();
    assert_eq!(
        (huber.parameters[0].name.as_str(), huber.parameters[0].default_value.as_str()),
        ("delta", "1")
    );
}

#[tokio::test]
async fn a_large_reply_is_bit_identical_on_any_number_of_threads() {
    let (mut rng, count) = (seeded(1), 1_500_000);
    let request = in_float32(&pb::EvaluateRequest {
        prediction: column(&normals(&mut rng, count)),
        target: column(&normals(&mut rng, count)),
        weight: column(&normals(&mut rng, count).iter().map(|x| x.abs()).collect::<Vec<_>>()),
        vector: column(&normals(&mut rng, count)),
        ..message(
            json!({"loss": {"log_cosh": {}}, "reduction": "REDUCTION_NONE", "gradient": true, "hessian": "HESSIAN_VECTOR_PRODUCT"}),
        )
    });
    let want = request.answer(&lossd::numeric::Context::default().serial()).unwrap();
    for threads in ["--threads=1", "--threads=5"] {
        let server = Server::start(&[threads]).await;
        assert!(server.evaluate(request.clone()).await.unwrap() == want);
        assert!(server.losses().evaluate(request.clone()).await.unwrap().into_inner() == want);
    }
}

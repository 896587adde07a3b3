//! Tokens, certificates and where the server agrees to listen.

use std::path::Path;

use lossd::grpc::Client;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use tonic::Code;
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Identity};

use super::raw::{EVALUATE, Raw, prefix, status};
use super::{check_health, huber};
use crate::support::*;

fn flag_with_file(directory: &Path, flag: &str, contents: &str) -> String {
    std::fs::write(directory.join(flag), contents).unwrap();
    format!("--{flag}={}", directory.join(flag).display())
}

#[tokio::test]
async fn only_a_listed_token_is_let_in_and_none_is_logged() {
    let directory = tempfile::tempdir().unwrap();
    let file = flag_with_file(
        directory.path(),
        "token-file",
        "\u{feff}first-secret\r\n\r\n second-secret \n",
    );
    let server =
        Server::start_with(&[&file], &[("LOSSD_TOKEN", "third-secret"), ("RUST_LOG", "trace")])
            .await;
    let with = async |token| {
        Client::clone(&server)
            .with_token(token)
            .unwrap()
            .evaluate(huber(4))
            .await
            .map_or_else(|status| status.code(), |_| Code::Ok)
    };
    for token in ["first-secret", "second-secret", "third-secret"] {
        assert_eq!(with(token).await, Code::Ok);
    }
    for token in ["", "first-secre", "first-secretf", "FIRST-SECRET", "wrong-secret"] {
        assert_eq!(with(token).await, Code::Unauthenticated, "{token}");
    }
    check_health(server.channel()).await.unwrap();
    let (response, _body) =
        Raw::connect(&server.process).await.send(EVALUATE, &[], prefix(1 << 25), false).await;
    assert_eq!(status(response).await.code(), Code::Unauthenticated, "before the body is read");
    eventually("the log", || server.process.log().matches("Unauthenticated").count() == 6).await;
    assert!(!server.process.log().contains("secre"));
}

#[tokio::test]
async fn an_open_port_an_empty_secret_or_a_setting_without_effect_is_refused_at_start() {
    const TRACING: (&str, &str) = ("OTEL_EXPORTER_OTLP_ENDPOINT", "http://127.0.0.1:1");
    for (flags, variables, words) in [
        (&["--listen=0.0.0.0:0"][..], &[][..], "--allow-anonymous"),
        (&[], &[("LOSSD_TOKEN", " ")], "holds no token"),
        (&[], &[TRACING, ("OTEL_EXPORTER_OTLP_CERTIFICATE", "ca.pem")], "SSL_CERT_FILE"),
        (&[], &[TRACING, ("OTEL_PROPAGATORS", "b3")], "only tracecontext"),
    ] {
        let mut process = Process::start(flags, variables);
        assert!(
            !process.exit_status().await.success() && process.log().contains(words),
            "{}",
            process.log()
        );
    }
    for variable in [("LOSSD_TOKEN", "secret"), ("LOSSD_ALLOW_ANONYMOUS", "1")] {
        assert!(Process::start(&["--listen=0.0.0.0:0"], &[variable]).log().contains("listening"));
    }
}

#[tokio::test]
async fn a_token_leaves_loopback_unencrypted_only_when_that_is_asked_for() {
    let process = Process::start(&[], &[("LOSSD_TOKEN", "secret")]);
    // It leads to this machine, but is no loopback address.
    let address = process.logged("grpc").replace("127.0.0.1", "0.0.0.0");
    let client = Client::connect(format!("http://{address}").parse().unwrap()).await.unwrap();
    assert!(client.clone().with_token("secret").unwrap_err().to_string().contains("unencrypted"));
    client.allow_plaintext().with_token("secret").unwrap().evaluate(huber(4)).await.unwrap();

    let run = |arguments: &[&str]| {
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_lossd"));
        command
            .args(arguments)
            .args(["--server", &address])
            .env("LOSSD_TOKEN", "secret")
            .output()
            .unwrap()
    };
    let fit = ["fit", "examples/stars.csv", "--target=log.light", "--plaintext"];
    assert!(String::from_utf8_lossy(&run(&fit[..3]).stderr).contains("--plaintext"));
    assert!(run(&fit).status.success() && run(&["health"]).status.success());
}

/// An authority, and a certificate and key for localhost that it signed.
fn certificates() -> [String; 3] {
    let mut parameters = CertificateParams::default();
    parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let (authority, key) = (
        CertifiedIssuer::self_signed(parameters, KeyPair::generate().unwrap()).unwrap(),
        KeyPair::generate().unwrap(),
    );
    let leaf = CertificateParams::new(["localhost".to_owned()])
        .unwrap()
        .signed_by(&key, &authority)
        .unwrap();
    [authority.pem(), leaf.pem(), key.serialize_pem()]
}

#[tokio::test]
async fn tls_and_mutual_tls_let_in_whom_they_should_and_probes_have_a_plain_port() {
    let (directory, own, clients, strangers) =
        (tempfile::tempdir().unwrap(), certificates(), certificates(), certificates());
    let flags = [("tls-cert", &own[1]), ("tls-key", &own[2]), ("tls-client-ca", &clients[0])]
        .map(|(flag, pem)| flag_with_file(directory.path(), flag, pem));
    let works = async |endpoint: Endpoint| match Client::connect(endpoint).await {
        Ok(client) => client.evaluate(huber(300_000)).await.is_ok(),
        Err(_) => false,
    };
    let trusting = ClientTlsConfig::new()
        .domain_name("localhost")
        .ca_certificate(Certificate::from_pem(&own[0]));
    let showing =
        |pems: &[String; 3]| trusting.clone().identity(Identity::from_pem(&pems[1], &pems[2]));

    let process = Process::start(&[&flags[0], &flags[1]], &[]);
    assert!(
        works(process.endpoint("https").tls_config(trusting.clone()).unwrap()).await
            && !works(process.endpoint("http")).await
    );

    let process =
        Process::start(&[&flags[0], &flags[1], &flags[2], "--health-listen=127.0.0.1:0"], &[]);
    for (tls, allowed) in
        [(showing(&clients), true), (showing(&strangers), false), (trusting.clone(), false)]
    {
        assert_eq!(works(process.endpoint("https").tls_config(tls).unwrap()).await, allowed);
    }
    eventually("the log", || {
        process.log().contains("TLS handshake failed cause=invalid peer certificate")
    })
    .await;
    assert_eq!(process.log().matches("TLS handshake failed").count(), 1);
    let probes = Client::connect(format!("http://{}", process.logged("health")).parse().unwrap())
        .await
        .unwrap();
    check_health(probes.channel()).await.unwrap();
    assert_eq!(probes.evaluate(huber(4)).await.unwrap_err().code(), Code::Unimplemented);
}

#[test]
fn a_client_without_a_certificate_is_told_that_it_needs_one() {
    use rustls::pki_types::{CertificateDer, pem::PemObject};
    let (directory, own) = (tempfile::tempdir().unwrap(), certificates());
    let flags = [("tls-cert", &own[1]), ("tls-key", &own[2]), ("tls-client-ca", &own[0])]
        .map(|(flag, pem)| flag_with_file(directory.path(), flag, pem));
    let process = Process::start(&[&flags[0], &flags[1], &flags[2]], &[]);

    let mut roots = rustls::RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(own[0].as_bytes()).unwrap()).unwrap();
    #[allow(deprecated, reason = "ring is the provider that the server is built with")]
    let tls = rustls::ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();
    let client = rustls::ClientConnection::new(tls.into(), "localhost".try_into().unwrap());
    let socket = std::net::TcpStream::connect(process.logged("grpc")).unwrap();
    let mut stream = rustls::StreamOwned::new(client.unwrap(), socket);
    let error = std::io::Read::read(&mut stream, &mut [0]).unwrap_err();
    assert!(error.to_string().contains("CertificateRequired"), "{error}");
}

#[cfg(unix)]
#[tokio::test]
async fn a_unix_socket_is_served_again_after_a_kill_but_never_taken_from_a_live_server() {
    let directory = tempfile::tempdir().unwrap();
    let address = format!("unix:{}", directory.path().join("lossd.sock").display());
    for _ in 0..2 {
        let _process = Process::start(&["--listen", &address], &[]);
        assert!(Process::start(&["--listen", &address], &[]).log().contains("cannot listen"));
        let client =
            Client::connect(Endpoint::from_shared(address.clone()).unwrap()).await.unwrap();
        assert_eq!(client.evaluate(huber(4)).await.unwrap().loss, 0.125);
    }
}

package io.lossd;

import io.grpc.InsecureChannelCredentials;
import io.grpc.Metadata;
import io.grpc.TlsChannelCredentials;
import io.grpc.stub.MetadataUtils;
import java.io.IOException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Objects;

/** Says how to reach a server. Its defaults reach the one in LOSSD_SERVER, or on this machine. */
public final class ClientBuilder {
  private static final String DEFAULT_ADDRESS = "127.0.0.1:50051";

  /** The server's own default limit on one request's work. */
  private static final Duration DEFAULT_TIMEOUT = Duration.ofMinutes(10);

  private String address = System.getenv("LOSSD_SERVER");
  private String token = System.getenv("LOSSD_TOKEN");
  private TlsChannelCredentials.Builder tls;
  private boolean plaintext;
  private boolean retries = true;
  private Duration timeout = DEFAULT_TIMEOUT;

  ClientBuilder() {}

  /** Sets the server, as HOST:PORT or unix:PATH. */
  public ClientBuilder address(String address) {
    this.address = address;
    return this;
  }

  /** Sets the bearer token, in place of LOSSD_TOKEN. */
  public ClientBuilder token(String token) {
    this.token = token;
    return this;
  }

  /** Turns TLS on, trusting the usual authorities. */
  public ClientBuilder tls() {
    tls = Objects.requireNonNullElseGet(tls, TlsChannelCredentials::newBuilder);
    return this;
  }

  /** Turns TLS on, trusting the authorities in a PEM file. */
  public ClientBuilder authority(Path authorities) throws IOException {
    tls().tls.trustManager(authorities.toFile());
    return this;
  }

  /** Turns TLS on, with the client's own certificate and key from PEM files. */
  public ClientBuilder identity(Path certificate, Path key) throws IOException {
    tls().tls.keyManager(certificate.toFile(), key.toFile());
    return this;
  }

  /** Allows a token to go to another machine without TLS, which is otherwise refused. */
  public ClientBuilder plaintext() {
    plaintext = true;
    return this;
  }

  /** Bounds each call, retries included. The default is ten minutes. */
  public ClientBuilder timeout(Duration timeout) {
    this.timeout = timeout;
    return this;
  }

  /** Makes a call fail at once if the server is overloaded or away. */
  public ClientBuilder noRetries() {
    retries = false;
    return this;
  }

  /** Returns a client, which connects at its first call. */
  public LossdClient build() {
    String target = address == null || address.isEmpty() ? DEFAULT_ADDRESS : address;
    var headers = new Metadata();
    if (token != null && !token.isBlank()) {
      if (tls == null && !plaintext && !isLocal(target)) {
        String problem =
            "would cross the network unencrypted; call tls(), or plaintext() on a trusted network";
        throw LossdException.invalid("token", "INVALID_VALUE", problem);
      }
      headers.put(
          Metadata.Key.of("authorization", Metadata.ASCII_STRING_MARSHALLER),
          "Bearer " + token.strip());
    }
    var transport =
        Transport.to(target, tls == null ? InsecureChannelCredentials.create() : tls.build());
    var channel =
        transport
            .builder()
            .intercept(MetadataUtils.newAttachHeadersInterceptor(headers))
            .maxInboundMessageSize(Integer.MAX_VALUE)
            .build();
    return new LossdClient(new Connection(channel, transport.release(), retries), timeout);
  }

  private static boolean isLocal(String address) {
    String host = address.replaceAll("^dns:///|:\\d+$", "");
    return address.startsWith("unix:")
        || host.equals("localhost")
        || host.matches("\\[::1]|127(\\.(25[0-5]|2[0-4]\\d|1?\\d?\\d)){3}");
  }
}

package io.lossd;

import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.net.URI;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.regex.Pattern;

/** The real program on loopback, with a client of it. LOSSD_BINARY names the program. */
record Server(Process process, String address, String metrics, LossdClient client)
    implements AutoCloseable {
  static Server start(String listen, String... flags) throws IOException {
    String binary =
        Objects.requireNonNullElse(System.getenv("LOSSD_BINARY"), "../../target/debug/lossd");
    var command = new ArrayList<>(List.of(binary, "serve", "--listen", listen));
    command.add("--metrics-listen=127.0.0.1:0");
    command.addAll(List.of(flags));
    var builder = new ProcessBuilder(command);
    builder.environment().put("LOSSD_MAX_MESSAGE_MIB", "1");
    var process = builder.start();
    var ports =
        Pattern.compile("grpc=(\\S+) metrics=(\\S+)").matcher(process.errorReader().readLine());
    assertTrue(ports.find());
    return new Server(
        process,
        ports.group(1),
        ports.group(2),
        LossdClient.builder().address(ports.group(1)).build());
  }

  boolean hasShed() throws IOException {
    try (var page = URI.create("http://" + metrics + "/metrics").toURL().openStream()) {
      return !new String(page.readAllBytes()).contains("\nlossd_calls_shed_total 0\n");
    }
  }

  void kill() {
    process.destroyForcibly().onExit().join();
  }

  @Override
  public void close() {
    client.close();
    kill();
  }
}

package io.lossd;

import com.google.protobuf.util.JsonFormat;
import io.lossd.v1.Model;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;

/** Models in the JSON file that lossd's other clients and its command line use too. */
public final class Models {
  private Models() {}

  /** Writes a model. */
  public static void save(Path path, Model model) throws IOException {
    Files.writeString(path, JsonFormat.printer().print(model) + "\n");
  }

  /** Reads one model. */
  public static Model load(Path path) throws IOException {
    var model = Model.newBuilder();
    JsonFormat.parser().merge(Files.readString(path), model);
    return model.build();
  }
}

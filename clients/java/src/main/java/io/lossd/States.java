package io.lossd;

import com.google.protobuf.InvalidProtocolBufferException;
import com.google.protobuf.util.JsonFormat;
import io.lossd.v1.WatchState;

/**
 * The state of a watched series as JSON, which lossd's other clients read too. For bytes, use its
 * own {@code toByteArray} and {@code parseFrom}.
 */
public final class States {
  private States() {}

  /** Writes a state on one line. */
  public static String toJson(WatchState state) throws InvalidProtocolBufferException {
    return JsonFormat.printer().omittingInsignificantWhitespace().print(state);
  }

  /** Reads one state. */
  public static WatchState fromJson(String json) throws InvalidProtocolBufferException {
    var state = WatchState.newBuilder();
    JsonFormat.parser().merge(json, state);
    return state.build();
  }
}

package io.lossd;

import com.google.protobuf.Any;
import com.google.protobuf.InvalidProtocolBufferException;
import com.google.rpc.BadRequest;
import com.google.rpc.ErrorInfo;
import com.google.rpc.RetryInfo;
import io.grpc.Status;
import io.grpc.protobuf.StatusProto;
import io.lossd.v1.Fault;
import java.time.Duration;
import java.util.Arrays;
import java.util.function.BiFunction;
import java.util.regex.Pattern;
import java.util.stream.Collectors;

/** A refusal, or a failure to reach the server. */
public final class LossdException extends RuntimeException {
  private static final long serialVersionUID = 1;

  private final Status.Code code;
  private String text;
  private String reason = "";
  private String field = "";
  private Fault fault = Fault.getDefaultInstance();
  private Duration retryAfter = Duration.ZERO;

  private LossdException(Status.Code code, String text, Throwable cause) {
    super(cause);
    this.code = code;
    this.text = text;
  }

  /** Returns a refusal that needed no server. */
  static LossdException invalid(String field, String reason, String problem) {
    return local(Status.Code.INVALID_ARGUMENT, field, reason, problem);
  }

  static LossdException local(Status.Code code, String field, String reason, String problem) {
    var own = new LossdException(code, field + " " + problem, null);
    own.field = field;
    own.reason = reason;
    return own;
  }

  /** Sets the thread's interrupt again, and returns the failure of its call. */
  static LossdException interrupted() {
    Thread.currentThread().interrupt();
    return ofCall(Status.CANCELLED.withDescription("the thread was interrupted").asException());
  }

  static LossdException ofCall(Exception failure) {
    return of(StatusProto.fromThrowable(failure), failure.getCause());
  }

  static LossdException of(com.google.rpc.Status status, Throwable cause) {
    var code = Status.fromCodeValue(status.getCode()).getCode();
    var own = new LossdException(code, status.getMessage(), cause);
    try {
      for (Any detail : status.getDetailsList()) {
        own.read(detail);
      }
    } catch (InvalidProtocolBufferException damaged) {
      own.addSuppressed(damaged);
    }
    return own;
  }

  private void read(Any detail) throws InvalidProtocolBufferException {
    if (detail.is(ErrorInfo.class)) {
      reason = detail.unpack(ErrorInfo.class).getReason();
    } else if (detail.is(RetryInfo.class)) {
      var delay = detail.unpack(RetryInfo.class).getRetryDelay();
      retryAfter = Duration.ofSeconds(delay.getSeconds(), delay.getNanos());
    } else if (detail.is(BadRequest.class)) {
      detail
          .unpack(BadRequest.class)
          .getFieldViolationsList()
          .forEach(own -> field = own.getField());
    } else if (detail.is(Fault.class)) {
      fault = detail.unpack(Fault.class);
    }
  }

  /**
   * Names the element at fault by the caller's own index, after a request was split. {@code place}
   * takes the field, and the element's index along the first axis of the part.
   */
  LossdException renumber(BiFunction<String, Integer, int[]> place) {
    if (fault.getIndexCount() > 0 && !field.startsWith("model")) {
      int index = (int) fault.getIndex(0);
      String local = Pattern.quote(subscripts(index));
      String whole = subscripts(place.apply(fault.getField(), index));
      reworded(field.replaceFirst(local, whole), text.replaceFirst(local, whole));
    }
    return this;
  }

  LossdException reworded(String field, String text) {
    this.field = field;
    this.text = text;
    return this;
  }

  static String subscripts(int... index) {
    return Arrays.stream(index).mapToObj(place -> "[" + place + "]").collect(Collectors.joining());
  }

  /** Returns whether it says nothing about the other items of a batch. */
  boolean isOwnFault() {
    return switch (code) {
      case INVALID_ARGUMENT, OUT_OF_RANGE, FAILED_PRECONDITION -> true;
      default -> reason.equals("LIMIT_EXCEEDED");
    };
  }

  @Override
  public String getMessage() {
    return text;
  }

  /** Returns the gRPC code. */
  public Status.Code code() {
    return code;
  }

  /** Returns a stable name for the cause, which is empty if the server was not reached. */
  public String reason() {
    return reason;
  }

  /** Returns the path of the field at fault, such as {@code target[17]}, or an empty string. */
  public String field() {
    return field;
  }

  /** Returns how long an overloaded server asked to be left alone, or zero. */
  public Duration retryAfter() {
    return retryAfter;
  }
}

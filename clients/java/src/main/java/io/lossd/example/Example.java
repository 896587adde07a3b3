package io.lossd.example;

import com.google.protobuf.InvalidProtocolBufferException;
import com.google.protobuf.UnsafeByteOperations;
import com.google.rpc.BadRequest;
import io.grpc.Channel;
import io.grpc.Grpc;
import io.grpc.InsecureChannelCredentials;
import io.grpc.StatusRuntimeException;
import io.grpc.protobuf.StatusProto;
import io.lossd.v1.Dtype;
import io.lossd.v1.EvaluateRequest;
import io.lossd.v1.FitRequest;
import io.lossd.v1.FitServiceGrpc;
import io.lossd.v1.Huber;
import io.lossd.v1.Loss;
import io.lossd.v1.LossServiceGrpc;
import io.lossd.v1.Reduction;
import io.lossd.v1.Tensor;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.FloatBuffer;
import java.util.Locale;
import java.util.concurrent.TimeUnit;

/** Evaluates a loss, fits a line and shows a refusal. The argument is the server's address. */
public final class Example {
  private static final Loss HUBER =
      Loss.newBuilder().setHuber(Huber.newBuilder().setDelta(1)).build();

  private Example() {}

  public static void main(String[] args)
      throws InvalidProtocolBufferException, InterruptedException {
    String address = args.length > 0 ? args[0] : "127.0.0.1:50051";
    var channel =
        Grpc.newChannelBuilder(address, InsecureChannelCredentials.create())
            // Replies are limited to 4 MiB by default, and the gradient below is 8 MB.
            .maxInboundMessageSize(Integer.MAX_VALUE)
            .build();
    try {
      evaluate(channel);
      fit(channel);
      showRefusal(channel);
    } finally {
      channel.shutdown().awaitTermination(5, TimeUnit.SECONDS);
    }
  }

  private static void evaluate(Channel channel) {
    float[] prediction = new float[2_000_000];
    for (int i = 0; i < prediction.length; i++) {
      prediction[i] = i % 2 == 0 ? 0.5f : 3;
    }
    var request =
        EvaluateRequest.newBuilder()
            .setLoss(HUBER)
            .setPrediction(tensor(prediction))
            .setTarget(tensor(new float[prediction.length]))
            .setReduction(Reduction.REDUCTION_SUM)
            .setGradient(true);
    var reply = losses(channel).evaluate(request.build());
    FloatBuffer gradient = floats(reply.getGradient());
    System.out.printf(
        Locale.ROOT,
        "loss %.1f, gradient %.1f %.1f ... (%d)%n",
        reply.getLoss(),
        gradient.get(0),
        gradient.get(1),
        gradient.limit());
  }

  private static void fit(Channel channel) {
    var request =
        FitRequest.newBuilder()
            .setFeatures(tensor(0, 1, 2, 3, 4, 5, 6))
            .setTarget(tensor(1, 3, 5, 70, 9, 11, 13));
    var fits = FitServiceGrpc.newBlockingStub(channel).withDeadlineAfter(1, TimeUnit.MINUTES);
    var fit = fits.fit(request.build());
    System.out.printf(
        Locale.ROOT,
        "intercept %.3f, slope %.3f, outliers %s%n",
        fit.getModel().getIntercept(),
        fit.getModel().getCoefficients(0),
        fit.getOutliersList());
  }

  private static void showRefusal(Channel channel) throws InvalidProtocolBufferException {
    var request =
        EvaluateRequest.newBuilder()
            .setLoss(HUBER)
            .setPrediction(tensor(1, 2))
            .setTarget(tensor(1, Float.NaN));
    try {
      losses(channel).evaluate(request.build());
    } catch (StatusRuntimeException error) {
      var details = StatusProto.fromThrowable(error).getDetailsList().stream();
      var bad = details.filter(any -> any.is(BadRequest.class)).findAny().orElseThrow(() -> error);
      var violation = bad.unpack(BadRequest.class).getFieldViolations(0);
      System.out.printf("refused %s: %s%n", violation.getField(), violation.getDescription());
    }
  }

  private static LossServiceGrpc.LossServiceBlockingStub losses(Channel channel) {
    return LossServiceGrpc.newBlockingStub(channel).withDeadlineAfter(1, TimeUnit.MINUTES);
  }

  /** Java's buffers are big-endian unless told otherwise, and lossd's bytes are little-endian. */
  private static Tensor tensor(float... values) {
    var bytes = ByteBuffer.allocate(Float.BYTES * values.length).order(ByteOrder.LITTLE_ENDIAN);
    bytes.asFloatBuffer().put(values);
    return Tensor.newBuilder()
        .setDtype(Dtype.DTYPE_FLOAT32)
        .setData(UnsafeByteOperations.unsafeWrap(bytes))
        .build();
  }

  private static FloatBuffer floats(Tensor tensor) {
    return tensor.getData().asReadOnlyByteBuffer().order(ByteOrder.LITTLE_ENDIAN).asFloatBuffer();
  }
}

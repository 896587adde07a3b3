package io.lossd;

import com.google.protobuf.Message;
import io.grpc.Deadline;
import io.grpc.MethodDescriptor;
import io.lossd.v1.EvaluateRequest;
import io.lossd.v1.FitRequest;
import io.lossd.v1.FitServiceGrpc;
import io.lossd.v1.LossServiceGrpc;
import io.lossd.v1.PredictRequest;

/** The connection and the deadline that all the messages of one call share. */
record Caller(Connection connection, Deadline deadline) {
  /** Answers one request, in several messages if it is large and its method allows that. */
  @SuppressWarnings("unchecked")
  <Q extends Message, R extends Message> R send(MethodDescriptor<Q, R> method, Q request) {
    if (method == LossServiceGrpc.getEvaluateMethod()) {
      return (R) Evaluating.evaluate(this, (EvaluateRequest) request);
    } else if (method == FitServiceGrpc.getFitMethod()) {
      return (R) Fitting.fit(this, (FitRequest) request);
    } else if (method == FitServiceGrpc.getPredictMethod()) {
      return (R) Predicting.predict(this, (PredictRequest) request);
    }
    return unary(method, request);
  }

  <Q, R> R unary(MethodDescriptor<Q, R> method, Q request) {
    return connection.unary(method, request, deadline);
  }
}

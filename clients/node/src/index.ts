import type { RequestOf } from "./methods.js";

export { Family, FitService } from "../generated/lossd/v1/fit_service_pb.js";
export { LossService } from "../generated/lossd/v1/loss_service_pb.js";
export type { ClassPlane, Model } from "../generated/lossd/v1/model_pb.js";
export { StructureService } from "../generated/lossd/v1/structure_service_pb.js";
export { Direction } from "../generated/lossd/v1/watch_pb.js";
export type { Column, Numbers, Table, Tensor } from "./arrays.js";
export { Client } from "./client.js";
export type { ClientOptions, Tls } from "./connection.js";
export { type Duration, inDays, toDate } from "./days.js";
export { LossdError } from "./error.js";
export type { ReplyOf, RequestOf } from "./methods.js";
export { loadModel, saveModel } from "./model.js";
export { predictedClasses } from "./predict.js";
export type { Evaluation, Fit, Interval, Prediction, Smoothed, Watched } from "./replies.js";
export type { CallOptions } from "./retry.js";
export { stateFromBytes, stateToBytes, type WatchState } from "./state.js";

export type EvaluateRequest = RequestOf<"evaluate">;
export type FitRequest = RequestOf<"fit">;
export type PredictRequest = RequestOf<"predict">;
export type SmoothRequest = RequestOf<"smooth">;
export type WatchRequest = RequestOf<"watch">;

//! Tests of lossd through its public interface. They share one binary, to be linked once.

mod conformance;
mod docs;
mod evaluate;
mod fit;
mod layering;
mod properties;
mod refusals;
mod service;
mod support;

//! Tests of lossd through its public interface. They share one binary, to be linked once.

mod boost;
mod cli;
mod conformance;
mod docs;
mod evaluate;
mod expressions;
mod fit;
mod fuzz;
mod layering;
mod layouts;
mod operations;
mod properties;
mod proximal;
mod pytorch;
mod refusals;
mod rows;
mod service;
mod streams;
mod structure;
mod support;

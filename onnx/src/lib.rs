//! Brings ONNX models in, and takes them back out.

mod proto;
mod write;

//! The measurements that `scripts/bench` asks for. Each prints a JSON line.

pub mod aggregate;
pub mod growth;
pub mod latency;
pub mod measure;
pub mod train;
pub mod work;

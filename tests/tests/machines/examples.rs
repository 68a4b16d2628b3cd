//! Each example asserts its own result.

#[path = "../../../host-std/examples/accumulator.rs"]
mod accumulator;
#[path = "../../../host-std/examples/handles.rs"]
mod handles;
#[path = "../../../host-std/examples/launch.rs"]
mod launch;
#[path = "../../../host-std/examples/outfeed.rs"]
mod outfeed;

#[test]
fn every_example_runs() {
    for main in [accumulator::main, handles::main, launch::main, outfeed::main] {
        main().unwrap();
    }
}

//! Writes the files that `tests/formats` lacks. It never replaces one.

use std::{error::Error, fs};

use tallygrad_tests::formats::{graphs::GRAPHS, path, write::FILES};

fn main() -> Result<(), Box<dyn Error>> {
    for (name, write) in FILES {
        add(name, write)?;
    }
    for graph in GRAPHS {
        add(&graph.path("safetensors"), || graph.built()?.encode())?;
        add(&graph.path("txt"), || Ok(graph.results(&graph.built()?)?.into()))?;
    }
    Ok(())
}

fn add(name: &str, write: impl Fn() -> tallygrad::Result<Vec<u8>>) -> Result<(), Box<dyn Error>> {
    let path = path(name);
    if !path.exists() {
        fs::create_dir_all(path.parent().expect("it is in a folder"))?;
        fs::write(path, write()?)?;
        println!("wrote {name}");
    }
    Ok(())
}

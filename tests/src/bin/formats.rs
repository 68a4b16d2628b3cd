//! Writes the files that `tests/formats` lacks. It never replaces one.

use std::{error::Error, fs};

use tallygrad_tests::formats::{path, write::FILES};

fn main() -> Result<(), Box<dyn Error>> {
    for (name, write) in FILES.into_iter().filter(|(name, _)| !path(name).exists()) {
        fs::write(path(name), write()?)?;
        println!("wrote {name}");
    }
    Ok(())
}

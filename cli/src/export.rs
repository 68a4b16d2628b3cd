//! `tallygrad export`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde_json::json;
use tallygrad::train::{Dataset, Export, ExportWriter, Job, Needs, StoredExamples};
use tallygrad_data::{Schema, Target};

use crate::{
    data::DataFlags,
    files::Destination,
    job::{JobFlags, Prepared},
    output::{count, counted, print},
};

#[derive(Args)]
pub struct ExportFlags {
    #[command(flatten)]
    job: JobFlags,
    /// Write the programs, the settings, the input scaling and the first weights to this file
    #[arg(long, value_name = "FILE", required_unless_present = "shard", help_heading = "Output")]
    out: Option<PathBuf>,
    /// Also write the training and test rows, for firmware to embed
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    examples: Option<PathBuf>,
    /// Write only the schema and all the rows, for firmware that joins a federated run
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    #[arg(conflicts_with_all = ["out", "examples", "test", "json"])]
    shard: Option<PathBuf>,
    /// Print the sizes as one line of JSON
    #[arg(long, help_heading = "Output")]
    json: bool,
}

pub fn run(flags: &ExportFlags) -> Result<()> {
    let check = |path: &Path| {
        let file = Destination::check(path, flags.job.inputs())?;
        let is_source = flags.job.sources().any(|source| file.is(source));
        ensure!(!is_source, "cannot write {}: the model comes from it", path.display());
        Ok(file)
    };
    let out = check(flags.out.as_ref().or(flags.shard.as_ref()).context("--out is needed")?)?;
    let rows_out = flags.examples.as_deref().map(check).transpose()?;
    ensure!(rows_out.as_ref() != Some(&out), "--out and --examples must differ");

    let prepared = flags.job.prepare()?;
    if flags.shard.is_some() {
        return write_shard(&flags.job.data, &prepared.data.schema, &out);
    }
    prepared.describe();
    let export = export(&prepared)?;
    let rows = rows_out.as_ref().map(|_| examples(&prepared)).transpose()?;
    out.write(&export)?;
    rows_out.iter().zip(&rows).try_for_each(|(file, rows)| file.write(rows))?;

    let (needs, rows_bytes) = (Export::needs(&export), rows.map(|rows| rows.len()));
    let (arena, ram) = (4 * needs.block_len, ram_bytes(&needs));
    print(&if flags.json {
        let sizes = json!({
            "arena_bytes": arena,
            "ram_bytes": ram,
            "export_bytes": export.len(),
            "examples_bytes": rows_bytes,
        });
        sizes.to_string()
    } else {
        let and_rows = rows_bytes.map(|bytes| format!(", and {} for the examples", count(bytes)));
        format!(
            "RAM: {} bytes for the arena, and about {} in all in the reference firmware\nflash: {} bytes for the export{}",
            count(arena),
            count(ram),
            count(export.len()),
            and_rows.unwrap_or_default(),
        )
    })
}

fn export(Prepared { model, settings, weights, data, .. }: &Prepared) -> Result<Vec<u8>> {
    let parameters = model.parameters();
    let job = Job::new(*settings, parameters.elements(), &model.executable(), &data.train, 1)?;
    let mut first = weights.clone().unwrap_or_else(|| vec![0.0; parameters.elements()]);
    if weights.is_none() {
        parameters.initialise(job.seed(), &mut first)?;
    }
    let writer = ExportWriter::new(model.training(), *settings).prediction(model.prediction());
    Ok(writer.scaling(data.train.scaling()).weights(&first).planned(&job).encode()?)
}

fn examples(Prepared { data, .. }: &Prepared) -> Result<Vec<u8>> {
    let mut stored = StoredExamples::new(data.train.clone(), data.test.clone());
    if let Target::Regression { divisor, .. } = data.schema.target {
        stored.label_divisor = divisor as f32;
    }
    Ok(stored.encode()?)
}

/// The schema on a line of whole words, and then the rows in the file's order, with none held out.
fn write_shard(flags: &DataFlags, schema: &Schema, out: &Destination) -> Result<()> {
    let rows = flags.read.labelled(flags.data.as_deref(), schema)?;
    let mut bytes = schema.to_json().into_bytes();
    bytes.resize((bytes.len() + 1).next_multiple_of(4) - 1, b' ');
    bytes.push(b'\n');
    bytes.extend(StoredExamples::new(rows.clone(), rows.split(0, 0)?.1).encode()?);
    out.write(&bytes)?;
    print(&format!("flash: {} bytes for {}", count(bytes.len()), counted(rows.rows(), "row")))
}

/// The arena, and what was measured of the reference firmware's tables, tasks and stack. The
/// firmware's check keeps this close to what it uses.
fn ram_bytes(needs: &Needs) -> usize {
    4 * needs.block_len
        + 256 * needs.table_len
        + 480 * needs.short_table_len
        + 12 * needs.item_len
        + 6_200
}

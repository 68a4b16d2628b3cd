//! `tallygrad export`.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Args;
use serde_json::json;
use tallygrad::train::{Export, ExportWriter, Job, Needs, StoredExamples};

use crate::{
    data::Target,
    files::Destination,
    job::{JobFlags, Prepared},
    output::{count, print},
};

#[derive(Args)]
pub struct ExportFlags {
    #[command(flatten)]
    job: JobFlags,
    /// Write the programs, the settings, the input scaling and the first weights to this file
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    out: PathBuf,
    /// Also write the training and test rows, for firmware to embed
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    examples: Option<PathBuf>,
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
    let (out, rows_out) = (check(&flags.out)?, flags.examples.as_deref().map(check).transpose()?);
    ensure!(rows_out.as_ref() != Some(&out), "--out and --examples must differ");

    let prepared = flags.job.prepare()?;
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

/// The arena, and what was measured of the reference firmware's tables, tasks and stack. The
/// firmware's check keeps this close to what it uses.
fn ram_bytes(needs: &Needs) -> usize {
    4 * needs.block_len
        + 256 * needs.table_len
        + 480 * needs.short_table_len
        + 12 * needs.item_len
        + 6_200
}

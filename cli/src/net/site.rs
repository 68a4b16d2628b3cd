//! A worker's own side of a run: its rows, its test, and the model that it brings and keeps.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use tallygrad::{
    mqtt::Client,
    privacy::Private,
    program::{Interpreter, Parameters},
    train::{Dataset, Examples, ModelFile, Scaling},
    wire::{Plan, Site},
};
use tallygrad_data::{HELD_OUT, Schema, Target};

use crate::{
    call::{self, Message, OwnFit},
    data::{ReadFlags, STDIN},
    files::Destination,
    model::objective,
    output::{count, counted, note},
    privacy::{Privacy, PrivacyFlags, record::Spent},
    saving::save,
    shapes::DimFlags,
    stored::{self, Stored},
    values::positive,
};

#[derive(Args)]
pub struct SiteFlags {
    /// Keep the model in this file, however the run ends: as ONNX if it ends in .onnx, or else as safetensors
    #[arg(long, value_name = "FILE", help_heading = "Model")]
    pub out: Option<PathBuf>,
    /// Parameters or layers that are trained here and never leave, separated by commas
    ///
    /// They are trained from round to round and never replaced. The coordinator sees them as unchanged.
    #[arg(long, value_name = "NAMES", value_delimiter = ',', help_heading = "Model")]
    personal: Vec<String>,
    /// The model as it is here already: its frozen weights are not fetched, and its personal ones go on
    ///
    /// The frozen weights are fetched after all if their hash is not the run's.
    #[arg(long, value_name = "FILE", help_heading = "Model")]
    model: Option<PathBuf>,
    /// This worker's own rows, for a federated run: a table, arrays, or a folder of images [default: the digits]
    #[arg(long, value_name = "PATH", help_heading = "Data")]
    data: Option<PathBuf>,
    /// Rows to test each round's weights on, whose loss and accuracy the coordinator is told unless the run is secure
    ///
    /// It scores the weights that each round begins with, and the last. The coordinator's JSON for each
    /// round, and its summary, then have `sites`, with each site's figures, and `spread`, with the least
    /// and the greatest of each.
    #[arg(long, value_name = "PATH", help_heading = "Data")]
    test: Option<PathBuf>,
    #[command(flatten)]
    read: ReadFlags,
    #[command(flatten)]
    privacy: PrivacyFlags,
    /// Scale each row's gradient down to at most this norm
    #[arg(long, value_name = "NORM", requires = "epsilon", value_parser = positive, help_heading = "Privacy")]
    clip: Option<f32>,
}

/// What the flags come to.
pub struct Own<'a> {
    flags: &'a SiteFlags,
    out: Option<Destination>,
    model: Option<Stored>,
    /// Its rows, unscaled, while a survey has them. Standard input cannot be read twice.
    rows: Option<Examples<'static>>,
    /// What turns the root of a loss into an error in the label's units, if anything does.
    pub units: Option<f64>,
    /// Its budget, and the rounds to spread that over.
    privacy: Option<(Privacy<'a>, u32)>,
    pub spent: Option<Spent>,
}

impl SiteFlags {
    /// The coordinator may be minutes away, and what is wrong with a file can be told now.
    pub fn check(&self, rounds: Option<u32>) -> Result<Own<'_>> {
        for path in self.inputs().filter(|&path| path != STDIN && call::input(path).is_none()) {
            path.metadata().with_context(|| path.display().to_string())?;
        }
        let out = self.out.as_deref().map(|out| self.destination(out)).transpose()?;
        let model = self.model.as_deref().map(Stored::read).transpose()?;
        let privacy = self.privacy.check_recorded("--clip", self.clip)?;
        ensure!(
            privacy.is_none() || rounds.is_some(),
            "--epsilon needs --rounds, to spread the budget over"
        );
        Ok(Own {
            flags: self,
            out,
            model,
            rows: None,
            units: None,
            privacy: privacy.zip(rounds),
            spent: None,
        })
    }

    /// Whether it needs the weights of a finished run.
    pub fn needs_final(&self) -> bool {
        self.keeps_weights() || self.test.is_some()
    }

    pub fn keeps_model(&self) -> bool {
        self.keeps_weights() || !self.personal.is_empty()
    }

    fn keeps_weights(&self) -> bool {
        self.out.is_some() || call::caller().is_some()
    }

    fn inputs(&self) -> impl Iterator<Item = &Path> {
        self.data.iter().chain(&self.test).map(PathBuf::as_path)
    }

    fn destination(&self, out: &Path) -> Result<Destination> {
        let file = Destination::check(out, self.inputs())?;
        ensure!(
            !self.privacy.files().any(|it| file.is(it)),
            "--out would replace the ledger or the key"
        );
        self.model.iter().try_for_each(|model| stored::protect(model, &file)).map(|()| file)
    }
}

impl Own<'_> {
    pub fn is_private(&self) -> bool {
        self.privacy.is_some()
    }

    /// Fails unless the run is one that these flags can work for.
    pub fn suits(&self, client: &Client, plan: &Plan<'_>) -> Result<()> {
        let SiteFlags { personal, test, model, .. } = self.flags;
        ensure!(
            !plan.needs_code() || call::own().is_some(),
            "the run's model is its workers' own code, so join it from Rust, JavaScript or Python"
        );
        ensure!(
            call::own().is_none() || self.privacy.is_none() && test.is_none(),
            "--epsilon and --test cannot go with a fit of the worker's own"
        );
        ensure!(
            plan.is_federated() || personal.is_empty() && test.is_none() && model.is_none(),
            "--personal, --test and --model are for a federated run, but this one is synchronous"
        );
        ensure!(
            self.privacy.is_none() || plan.is_federated() && !plan.is_survey(),
            "--epsilon is for a federated run that does not --scale-by-sites"
        );
        match &self.out {
            Some(out) if !plan.is_survey() => {
                out.reserve(client.blank_file().context("--out")?.len() as u64)
            }
            _ => Ok(()),
        }
    }

    /// What it brings to the run, if that is federated.
    pub fn site(
        &mut self,
        client: &Client,
        plan: &Plan<'static>,
    ) -> Result<Option<Site<Examples<'static>>>> {
        if let Some(caller) = call::own() {
            // The library refuses a survey, which comes with no file.
            let blank = client.blank_file().and_then(|bytes| ModelFile::load(&bytes));
            let parameters = match plan.is_survey() {
                true => Parameters::new(),
                false => blank.context("the coordinator's model file")?.model.parameters().clone(),
            };
            let site = Site::fitting(OwnFit::new(caller, parameters));
            return Ok(Some(site.personal(&self.flags.personal)));
        }
        let (SiteFlags { data, test, read, personal, .. }, export) = (self.flags, plan.export()?);
        let parameters = count(export.parameters());
        if !plan.is_federated() {
            note(format!("joined a synchronous run of {parameters} parameters"));
            data.iter()
                .for_each(|_| note("its rows come from the coordinator, so --data is not used"));
            return Ok(None);
        }
        let schema = Schema::from_json(plan.schema())
            .context("the coordinator does not describe its columns as `tallygrad serve` does")?;
        let scaling = scaling(plan, schema.width())?;
        let rows = match self.rows.take() {
            Some(rows) => rows,
            None if data.is_some() => {
                read.labelled(data.as_deref(), &schema, Some(scaling.clone()))?
            }
            // The coordinator tests on the others.
            None => {
                let digits = read.labelled(None, &schema, Some(scaling.clone()))?;
                digits.split(digits.rows() / HELD_OUT, export.seed())?.0
            }
        };
        let (site, has) = (Site::new(plan.scale(rows.clone())?), counted(rows.rows(), "row"));
        if plan.is_survey() {
            note(format!("giving the coordinator each feature's mean and variance over {has}"));
            self.rows = Some(rows);
            return Ok(Some(site));
        }
        note(format!("joined a federated run of {parameters} parameters, with {has}"));
        if let Some(threshold) = plan.secure_threshold() {
            note(format!(
                "it is secure: the coordinator learns only sums of at least {threshold} updates"
            ));
        }
        let site = self.private(plan, rows)?.into_iter().fold(site, Site::code);
        if let Target::Regression { divisor, .. } = schema.target {
            self.units = Some(divisor);
        }
        let test = test
            .as_deref()
            .map(|path| read.labelled(Some(path), &schema, Some(scaling)))
            .transpose()?;
        let test = test.map(|rows| plan.scale(rows)).transpose()?;
        let site = test
            .into_iter()
            .fold(site.personal(personal), |site, rows| site.test(rows, objective(&schema.target)));
        Ok(Some(self.weights(&schema).context("--model")?.into_iter().fold(site, Site::weights)))
    }

    /// The plan's program with privacy for these `rows`, if that is asked for.
    fn private(
        &mut self,
        plan: &Plan<'static>,
        rows: Examples<'static>,
    ) -> Result<Option<Private<Interpreter<'static>, Examples<'static>>>> {
        let Some((privacy, rounds)) = &self.privacy else { return Ok(None) };
        let account =
            privacy.open(privacy.budget.for_worker(plan, rows.rows(), *rounds)?, "steps")?;
        self.spent = Some(Spent { account: account.clone(), unit: "row" });
        Ok(Some(Private::for_worker(plan, plan.scale(rows)?, account, &privacy.secret)?))
    }

    fn weights(&mut self, schema: &Schema) -> Result<Option<Vec<f32>>> {
        Ok(match self.model.take() {
            Some(Stored::Own(file)) => Some(file.weights),
            Some(Stored::Onnx(onnx)) => Some(
                onnx.import(&DimFlags { dim: Vec::new() }.options(&onnx, Some(schema)))?
                    .file
                    .weights,
            ),
            None => None,
        })
    }

    /// Writes `--out`, and gives a caller the model, if any weights have come.
    pub fn save(&self, client: &Client) -> Result<()> {
        if call::caller().is_some()
            && let Ok(Some(file)) = latest(client)
        {
            call::tell(|| Message::Model(file.into()));
        }
        let Some((out, path)) = self.out.as_ref().zip(self.flags.out.as_deref()) else {
            return Ok(());
        };
        let Some(file) = latest(client)? else {
            note(format!("no weights have come, so {} is not written", path.display()));
            return Ok(());
        };
        save(&file, out, path, |path| self.flags.destination(path))?;
        if client.weights().is_none() {
            note(format!(
                "{} has the latest weights that came, which are not those of a finished run",
                path.display()
            ));
        }
        Ok(())
    }
}

/// The run's model with the weights that came last, if any have.
fn latest(client: &Client) -> Result<Option<ModelFile>> {
    let Some((plan, weights)) = client.plan().zip(client.latest_weights()) else { return Ok(None) };
    let mut file =
        ModelFile::load(&client.blank_file()?).context("the coordinator's model file")?;
    ensure!(
        file.weights.len() == weights.len(),
        "the coordinator's model file is of another model"
    );
    let width =
        file.model.prediction().arguments().nth(1).and_then(|it| it.shape.dim(1)).unwrap_or(1);
    (file.weights, file.scaling) = (weights.to_vec(), Some(scaling(plan, width)?));
    Ok(Some(file))
}

fn scaling(plan: &Plan<'_>, width: usize) -> Result<Scaling<'static>> {
    Ok(plan.scale(Examples::floats(width, Vec::new(), Vec::new())?)?.scaling().clone())
}

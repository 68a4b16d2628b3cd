//! A worker.

use alloc::{
    string::{String, ToString},
    vec::Vec,
};

use js_sys::{Array, Float32Array, Uint8Array};
use tallygrad_core::{
    Code, Error,
    launch::{Executable, Form},
    privacy::{Account, Private, Secret},
    program::Interpreter,
    train::{Dataset, Examples, Objective},
    wire::{self, ClientState, MAX_FRAME, Membership, Plan, Site, Topics},
};
use wasm_bindgen::prelude::*;

use super::{
    code::{Code as OwnCode, JsCode},
    dialer::Dialer,
    privacy::{JsPrivacy, spent},
};
use crate::{
    error::Result,
    js::{self, Elements, Record, array, zeros},
    scores,
    settings::{JsRows, JsScaling, far_features, own_tensors},
};

/// The arithmetic between two turns of the event loop: a few milliseconds' worth.
const BUDGET: usize = 1 << 24;

#[wasm_bindgen(typescript_custom_section)]
const CLIENT_TYPES: &str = r#"
import type { Plan, WorkerProgress } from "../src/mqtt/join.js";
export interface Terms { patience: number; memory: number; rounds: number; finalWeights: boolean; keepsModel: boolean;
  minPeers: number | undefined; key: Uint8Array; privacy: Privacy | undefined }
export interface Site {
  personal: string[]; weights: Float32Array | undefined; test: CheckedRows | undefined; objective: number;
  code: OwnCode | undefined; ends: Uint32Array; roles: Uint8Array;
}
"#;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(typescript_type = "Terms")]
    pub type JsTerms;

    #[wasm_bindgen(method, getter)]
    fn patience(this: &JsTerms) -> f64;
    #[wasm_bindgen(method, getter)]
    fn memory(this: &JsTerms) -> usize;
    #[wasm_bindgen(method, getter)]
    fn rounds(this: &JsTerms) -> u32;
    #[wasm_bindgen(method, getter = finalWeights)]
    fn final_weights(this: &JsTerms) -> bool;
    #[wasm_bindgen(method, getter = keepsModel)]
    fn keeps_model(this: &JsTerms) -> bool;
    #[wasm_bindgen(method, getter = minPeers)]
    fn min_peers(this: &JsTerms) -> Option<u32>;
    /// For secure sums.
    #[wasm_bindgen(method, getter)]
    fn key(this: &JsTerms) -> Vec<u8>;
    #[wasm_bindgen(method, getter)]
    fn privacy(this: &JsTerms) -> Option<JsPrivacy>;

    #[wasm_bindgen(typescript_type = "Site")]
    pub type JsSite;

    #[wasm_bindgen(method, getter)]
    fn personal(this: &JsSite) -> Vec<String>;
    #[wasm_bindgen(method, getter)]
    fn weights(this: &JsSite) -> Option<Elements>;
    #[wasm_bindgen(method, getter)]
    fn test(this: &JsSite) -> Option<JsRows>;
    /// 0 for classes, 1 for several labels, and 2 for quantities.
    #[wasm_bindgen(method, getter)]
    fn objective(this: &JsSite) -> u8;
    #[wasm_bindgen(method, getter)]
    fn code(this: &JsSite) -> Option<JsCode>;
    /// Where each of that code's parameters ends.
    #[wasm_bindgen(method, getter)]
    fn ends(this: &JsSite) -> Vec<u32>;
    #[wasm_bindgen(method, getter)]
    fn roles(this: &JsSite) -> Vec<u8>;
}

impl JsSite {
    fn read(
        &self,
        plan: &wire::Plan<'_>,
        rows: Examples<'static>,
    ) -> tallygrad_core::Result<Site<Examples<'static>>> {
        let mut site = Site::new(rows).personal(self.personal());
        if let Some(weights) = self.weights() {
            site = site.weights(weights.copy()?);
        }
        if let Some(test) = self.test() {
            let objective = [Objective::Classification, Objective::MultiLabel]
                .get(usize::from(self.objective()))
                .copied();
            site = site.test(plan.scale(test.read()?)?, objective.unwrap_or(Objective::Regression));
        }
        if let Some(code) = self.code() {
            let places = self
                .ends()
                .into_iter()
                .scan(0, |start, end| Some(core::mem::replace(start, end as usize)..end as usize));
            site = site.code(OwnCode::new(own_tensors(places, &self.roles()), Some(code)));
        }
        Ok(site)
    }
}

#[wasm_bindgen]
pub struct Client {
    machine: wire::Client<'static, Examples<'static>>,
    topics: Topics,
    name: String,
    buffer: Vec<u8>,
    /// Its own rows, unscaled.
    rows: Option<Examples<'static>>,
    code: Option<JsCode>,
    privacy: Option<JsPrivacy>,
    account: Option<Account>,
}

#[wasm_bindgen]
impl Client {
    #[wasm_bindgen(constructor)]
    pub fn new(run: &str, name: String, nonce: u64, terms: &JsTerms) -> Result<Self> {
        let membership = Membership::new()
            .patience(js::duration(terms.patience()))
            .max_memory(terms.memory())
            .rounds(terms.rounds())
            .keeps_model(terms.keeps_model())
            .final_weights(terms.final_weights());
        let membership = terms.min_peers().into_iter().fold(membership, Membership::require_secure);
        let mut machine = wire::Client::allocating(run, membership, nonce);
        machine.allow_secure(&Secret::new(&terms.key())?);
        terms.privacy().as_ref().map(JsPrivacy::read).transpose()?;
        Ok(Self {
            machine,
            topics: Topics::new(run)?,
            name,
            buffer: zeros(MAX_FRAME)?,
            rows: None,
            code: None,
            privacy: terms.privacy(),
            account: None,
        })
    }

    #[wasm_bindgen(unchecked_return_type = "[string, string]")]
    pub fn topics(&self) -> Result<Array> {
        Ok(array([&*self.topics.to(&self.name)?, &*self.topics.from(&self.name)?]))
    }

    pub fn frame_limit(&self, packet: usize) -> Result<usize> {
        Ok(self.topics.frame_limit(Some(&self.name), packet)?)
    }

    pub fn last_will(&mut self) -> Uint8Array {
        self.machine.last_will()[..].into()
    }

    pub fn handle_connected(&mut self, limit: usize) {
        self.machine.handle_connected(limit);
    }

    pub fn handle_frame(&mut self, _topic: &str, frame: &[u8], now: f64) {
        // A refusal that matters becomes the outcome.
        drop(self.machine.handle_frame(frame, js::instant(now)));
    }

    pub fn poll_at(&self) -> Option<f64> {
        self.machine.poll_at().map(js::micros)
    }

    pub fn handle_timeout(&mut self, now: f64) {
        self.machine.handle_timeout(js::instant(now));
    }

    pub fn poll_work(&mut self) -> bool {
        // The user's code asks for a turn once it has answered.
        self.machine.poll_work(BUDGET) && !self.code.as_ref().is_some_and(JsCode::is_busy)
    }

    #[wasm_bindgen(unchecked_return_type = "Transmit | undefined")]
    pub fn poll_transmit(&mut self, now: f64) -> Option<Record> {
        let len = self.machine.poll_transmit(js::instant(now), &mut self.buffer)?;
        Some(Record::new().with("frame", Uint8Array::from(&self.buffer[..len])))
    }

    pub fn is_done(&self, dialer: &mut Dialer, has_sent_all: bool, now: f64) -> Result<bool> {
        dialer.is_done(self.machine.poll_outcome(), has_sent_all, now)
    }

    /// The coordinator is not told why, since that could quote the worker's data.
    pub fn stop(&mut self, has_failed: bool) {
        let error = match self.machine.state() {
            ClientState::Planned => Plan::misfit(Code::InvalidArgument),
            _ => Error::new(Code::Failed, "its host has failed"),
        };
        self.machine.leave(if has_failed { Err(error) } else { Ok(()) });
    }

    #[wasm_bindgen(unchecked_return_type = "Omit<WorkerProgress, 'plan'>")]
    pub fn progress(&self) -> Record {
        let state = match self.machine.state() {
            ClientState::Joining => "joining",
            ClientState::Planned => "planned",
            ClientState::Receiving => "receiving",
            ClientState::Computing => "computing",
            ClientState::Delivering => "delivering",
            ClientState::Leaving | ClientState::Done => "leaving",
            _ => "waiting",
        };
        let done = self.machine.progress();
        Record::new()
            .with("state", state)
            .with_some("isUnanswered", self.machine.is_unanswered().then_some(true))
            .with("contributions", done.contributions)
            .with("steps", done.steps)
            .with("loss", done.loss)
            .with_some("test", self.machine.score().map(scores::score))
    }

    #[wasm_bindgen(unchecked_return_type = "Spent | undefined")]
    pub fn spent(&self) -> Option<Record> {
        self.account.as_ref().map(spent)
    }

    #[wasm_bindgen(unchecked_return_type = "Plan | undefined")]
    pub fn plan(&self) -> Result<Option<Record>> {
        let Some(plan) = self.machine.plan() else { return Ok(None) };
        let export = plan.export()?;
        let features = export.training().arguments().nth(1);
        let width = features.and_then(|ty| ty.with_rows(1).shape.elements()).unwrap_or(0);
        let record = Record::new()
            .with("mode", if plan.is_federated() { "federated" } else { "sync" })
            .with_some("isSurvey", plan.is_survey().then_some(true))
            .with_some("threshold", plan.secure_threshold())
            .with("parameters", export.parameters())
            .with("width", width)
            .with("seed", export.seed())
            .with("schema", plan.schema())
            .with(
                "scaling",
                export.scaling(&mut zeros(export.scaling_len())?)?.as_ref().map(JsScaling::new),
            );
        Ok(Some(record))
    }

    pub fn set_rows(&mut self, rows: &JsRows) -> Result<()> {
        self.rows = Some(rows.read()?);
        Ok(())
    }

    /// Accepts the plan, with its own rows if the run is federated. Gives their features that are far
    /// from the run's.
    #[wasm_bindgen(unchecked_return_type = "Far[]")]
    pub fn accept(&mut self, own: &JsSite) -> Array {
        let federated = self.machine.plan().filter(|plan| plan.is_federated());
        let mut far = Array::new();
        let site = self.rows.clone().zip(federated).map(|(rows, plan)| {
            let rows = plan.scale(rows).inspect(|rows| far = far_features(rows))?;
            let site = own.read(plan, rows.clone())?;
            let Some(privacy) = &self.privacy else { return Ok(site) };
            let (account, secret) =
                privacy.open(|budget, rounds| budget.for_worker(plan, rows.rows(), rounds))?;
            self.account = Some(account.clone());
            Ok(site.code(Private::for_worker(plan, rows, account, &secret)?))
        });
        self.code = own.code();
        match site.transpose() {
            Ok(Some(site)) => self.machine.accept_site(site),
            Ok(None) => self.machine.accept(None),
            Err(error) => self.machine.leave(Err(error)),
        }
        far
    }

    /// What the run does with the parameter that has this weight: 0 if it is trained, 1 for a state, and 2 if
    /// it is frozen.
    pub fn role(&self, weight: usize) -> Result<u8> {
        let Some(plan) = self.machine.plan() else { return Ok(2) };
        let export = plan.export()?;
        let outline = Interpreter::new(export.training().clone());
        let tensor =
            (0..).map_while(|at| outline.trainable(at)).find(|it| it.weights.contains(&weight));
        Ok(tensor.map_or(2, |it| (it.form == Form::State).into()))
    }

    #[wasm_bindgen(unchecked_return_type = "Uint8Array<ArrayBuffer> | undefined")]
    pub fn blank_file(&self) -> Option<Uint8Array> {
        self.machine.blank_file().ok().map(|bytes| bytes[..].into())
    }

    /// Of the final weights, if the run has finished.
    pub fn weights_sha256(&self) -> Option<String> {
        self.machine.progress().hash.map(|hash| hash.to_string())
    }

    #[wasm_bindgen(unchecked_return_type = "Float32Array<ArrayBuffer> | undefined")]
    pub fn weights(&self) -> Option<Float32Array> {
        self.machine.weights().map(Float32Array::from)
    }
}

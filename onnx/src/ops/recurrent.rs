//! Recurrent layers, unrolled over their sequence.

use tallygrad_core::Result;

use super::{Operator, many};
use crate::{
    lower::{Call, Tensor},
    message::{bail, ensure},
};

macro_rules! recurrent {
    ($more:literal) => {
        concat!(
            "activations:ss clip:f direction=forward|reverse|bidirectional hidden_size:i layout=0|1 ",
            $more
        )
    };
}

pub const OPERATORS: &[Operator] = &[
    many("RNN", recurrent!(""), |c| unroll(c, &RNN)),
    many("GRU", recurrent!("linear_before_reset=0|1"), |c| unroll(c, &GRU)),
    many("LSTM", recurrent!("input_forget=0"), |c| unroll(c, &LSTM)),
];

struct Kind {
    gates: usize,
    /// The tensors that a step hands to the next. The first is its output.
    states: usize,
    activations: &'static [&'static str],
    /// The next states, of the input's share of the gates and the last states.
    step: for<'g> fn(&Cell<'_, 'g>, &Tensor<'g>, &[Tensor<'g>]) -> Result<Vec<Tensor<'g>>>,
}

const RNN: Kind = Kind {
    gates: 1,
    states: 1,
    activations: &["Tanh"],
    step: |cell, x, last| Ok(vec![cell.activate(0, x.add(cell.recur(&last[0], 0)?)?)?]),
};

const GRU: Kind = Kind {
    gates: 3,
    states: 1,
    activations: &["Sigmoid", "Tanh"],
    step: |cell, x, last| {
        let (h, [x_update, x_reset, x_new]) = (&last[0], x.chunks(1)?);
        let [h_update, h_reset] = cell.recur(h, 0)?.chunks(1)?;
        let update = cell.activate(0, x_update.add(h_update)?)?;
        let reset = cell.activate(0, x_reset.add(h_reset)?)?;
        let h_new = match cell.call.flag("linear_before_reset") {
            true => cell.recur(h, 1)?.mul(reset)?,
            false => cell.recur(&h.mul(reset)?, 1)?,
        };
        let new = cell.activate(1, x_new.add(h_new)?)?;
        Ok(vec![h.sub(&new)?.mul(update)?.add(new)?])
    },
};

const LSTM: Kind = Kind {
    gates: 4,
    states: 2,
    activations: &["Sigmoid", "Tanh", "Tanh"],
    step: |cell, x, last| {
        let [input, output, forget, new] = x.add(cell.recur(&last[0], 0)?)?.chunks(1)?;
        let (input, forget) = (cell.gate(input, 0, &last[1])?, cell.gate(forget, 2, &last[1])?);
        let memory = last[1].mul(forget)?.add(cell.activate(1, new)?.mul(input)?)?;
        let shown = cell.activations[2](&memory)?;
        Ok(vec![shown.mul(cell.gate(output, 1, &memory)?)?, memory])
    },
};

type Activation<'g> = fn(&Tensor<'g>) -> Result<Tensor<'g>>;

/// What the steps of one direction share.
struct Cell<'a, 'g> {
    call: &'a Call<'a, 'g>,
    /// The recurrent weights and bias: of all gates, or of a GRU's first two and then its third.
    parts: Vec<(Tensor<'g>, Tensor<'g>)>,
    peepholes: Option<[Tensor<'g>; 3]>,
    activations: Vec<Activation<'g>>,
}

impl<'g> Cell<'_, 'g> {
    fn recur(&self, h: &Tensor<'g>, part: usize) -> Result<Tensor<'g>> {
        let (weights, bias) = &self.parts[part];
        h.matmul(weights)?.add(bias)
    }

    fn activate(&self, which: usize, x: Tensor<'g>) -> Result<Tensor<'g>> {
        let most = self.call.float("clip", 0.0);
        self.activations[which](&if self.call.has("clip") { x.clamp(-most, most)? } else { x })
    }

    /// One of an LSTM's gates, which may look at its `memory`.
    fn gate(&self, x: Tensor<'g>, peephole: usize, memory: &Tensor<'g>) -> Result<Tensor<'g>> {
        match &self.peepholes {
            Some(peepholes) => self.activate(0, x.add(memory.mul(&peepholes[peephole])?)?),
            None => self.activate(0, x),
        }
    }
}

fn activations<'g>(c: &Call, kind: &Kind, direction: usize) -> Result<Vec<Activation<'g>>> {
    let given = c.node.attribute("activations").map_or(&[][..], |it| &it.strings);
    let activation = |(at, default): (usize, &&str)| -> Result<Activation<'g>> {
        let name = given.get(direction * kind.activations.len() + at);
        match &*name.map_or((*default).into(), |it| String::from_utf8_lossy(it)).to_lowercase() {
            "sigmoid" => Ok(Tensor::sigmoid),
            "tanh" => Ok(Tensor::tanh),
            "relu" => Ok(Tensor::relu),
            "softsign" => Ok(|x| x.div(x.abs()?.add(1.0)?)),
            "hardsigmoid" => Ok(|x| x.mul(0.2)?.add(0.5)?.clamp(0.0, 1.0)),
            other => bail!("its activation {other} is not supported"),
        }
    };
    kind.activations.iter().enumerate().map(activation).collect()
}

fn unroll<'g>(c: &Call<'_, 'g>, kind: &Kind) -> Result<Vec<Tensor<'g>>> {
    let by_time =
        |x: &Tensor<'g>| x.transpose(if c.flag("layout") { &[1, 0, 2] } else { &[0, 1, 2] });
    c.within_rows(&[c.flag("layout").into()])?;
    let (x, direction) = (by_time(c.x()?)?, c.text("direction", "forward"));
    let ([steps, batch, _], [directions, all, hidden]) = (x.sizes()?, c.input(2)?.sizes()?);
    let fits = directions == 1 + usize::from(direction == "bidirectional")
        && all == kind.gates * hidden
        && c.size("hidden_size", hidden)? == hidden;
    ensure!(fits && steps > 0, "its weights of {:?} do not fit it", c.input(2)?.dims);
    c.graph.spend(steps.saturating_mul(64))?;
    let lengths = c.optional(4).map(|it| it.reshape(&[batch, 1])).transpose()?;
    let is_full =
        |it: &Tensor| it.known().is_some_and(|all| all.iter().all(|&n| n == steps as f32));
    let lengths = lengths.filter(|it| !is_full(it));

    let (mut sequences, mut finals) = (Vec::new(), vec![Vec::new(); kind.states]);
    for at in 0..directions {
        let own = |index, dims: &[usize]| match c.optional(index) {
            Some(all) if index >= 5 => by_time(all)?.at(at)?.reshape(dims),
            Some(all) => all.at(at)?.reshape(dims),
            None => c.graph.fill(dims, 0.0),
        };
        let [input_bias, bias] = own(3, &[2 * all])?.chunks(0)?;
        let weights = own(2, &[all, hidden])?.transposed()?.plain()?;
        let cuts = if kind.gates == 3 { vec![2 * hidden, hidden] } else { vec![all] };
        let parts = weights.split(1, &cuts)?.into_iter().zip(bias.split(0, &cuts)?).collect();
        let peepholes = (kind.states == 2).then(|| c.optional(7)).flatten();
        let peepholes = peepholes.map(|it| it.at(at)?.reshape(&[3 * hidden])?.chunks(0));
        let (peepholes, activations) = (peepholes.transpose()?, activations(c, kind, at)?);
        let cell = Cell { call: c, parts, peepholes, activations };

        let shares = x.matmul(&own(1, &[all, x.dims[2]])?.transposed()?)?.add(input_bias)?;
        let first = (0..kind.states).map(|state| own(5 + state, &[batch, hidden]));
        let is_reversed = direction == "reverse" || at == 1;
        let sequence = Sequence { shares, lengths: lengths.as_ref(), is_reversed };
        let (outputs, last) = sequence.run(kind, cell, first.collect::<Result<_>>()?)?;
        sequences.push(outputs.reshape(&[steps, 1, batch, hidden])?);
        for (all, state) in finals.iter_mut().zip(last) {
            all.push(state.ranked(3)?);
        }
    }
    let y = Tensor::concat(&sequences, 1)?;
    let y = if c.flag("layout") { y.transpose(&[2, 0, 1, 3]) } else { Ok(y) };
    [y].into_iter().chain(finals.iter().map(|all| by_time(&Tensor::concat(all, 0)?))).collect()
}

struct Sequence<'a, 'g> {
    /// The inputs' share of every step's gates.
    shares: Tensor<'g>,
    /// Past its length, a sequence keeps its states and gives zeros.
    lengths: Option<&'a Tensor<'g>>,
    is_reversed: bool,
}

impl<'g> Sequence<'_, 'g> {
    /// Every step's output, one after another, and the last states.
    fn run(
        &self,
        kind: &Kind,
        mut cell: Cell<'_, 'g>,
        mut states: Vec<Tensor<'g>>,
    ) -> Result<(Tensor<'g>, Vec<Tensor<'g>>)> {
        let steps = self.shares.dims[0];
        let (shares, mut outputs) = (self.shares.split(0, &vec![1; steps])?, Vec::new());
        for step in (0..steps).map(|at| if self.is_reversed { steps - 1 - at } else { at }) {
            // Each step reads the weights through the last one's, so that their gradient is a running
            // sum, and the steps' shares need not all be kept.
            for (weights, _) in &mut cell.parts {
                *weights = weights.like(weights.view(&[weights.len()])?);
                *weights = weights.like(weights.stored()?);
            }
            let mut next = (kind.step)(&cell, &shares[step].at(0)?, &states)?;
            let mut output = next[0].clone();
            if let Some(lengths) = self.lengths {
                let goes_on = lengths.greater(step as f32)?;
                output = goes_on.select(output, 0.0)?;
                let kept = next.iter().zip(&states).map(|(new, old)| goes_on.select(new, old));
                next = kept.collect::<Result<_>>()?;
            }
            outputs.push(output);
            states = next;
        }
        if self.is_reversed {
            outputs.reverse();
        }
        Ok((Tensor::concat(&outputs, 0)?, states))
    }
}

//! `tallygrad join`.

use std::hash::{BuildHasher, RandomState};

use anyhow::{Context, Result};
use clap::{Args, value_parser};
use serde_json::json;
use tallygrad::{
    Code, Error,
    mqtt::{Client, Notice},
    wire::{Departure, Membership, Plan},
};

use super::{
    TICK,
    broker::BrokerFlags,
    site::{Own, SiteFlags},
    sites::of_site,
};
use crate::{
    interrupt::{Interrupt, Interrupted},
    output::{counted, note, print},
    privacy::record::Spent,
    saving::also,
};

#[derive(Args)]
pub struct Join {
    /// This worker's name in the run [default: its --username, or a random one]
    ///
    /// It has 1 to 64 bytes, with no /, + or #.
    #[arg(long, value_name = "NAME")]
    name: Option<String>,
    /// Leave for good after contributing to so many rounds or steps
    ///
    /// Ctrl-C leaves at once. With --epsilon, the budget is spread over these rounds, and a round that has to
    /// be repeated spends steps too. The worker then reports a loss of 0, and refuses --scale-by-sites.
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    rounds: Option<u32>,
    /// Refuse a run that needs more memory than this
    #[arg(long, value_name = "BYTES", default_value_t = 1 << 30)]
    max_memory: usize,
    /// Leave a run that would see this worker's updates, and not only their sum with others
    ///
    /// It leaves before it has sent anything of its data. Without this flag, it joins either kind of run.
    #[arg(long, help_heading = "Privacy")]
    require_secure: bool,
    /// The fewest other workers in that sum
    #[arg(
        long,
        value_name = "N",
        default_value_t = 2,
        requires = "require_secure",
        help_heading = "Privacy"
    )]
    min_peers: u32,
    /// Print the summary as one line of JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    broker: BrokerFlags,
    #[command(flatten)]
    site: SiteFlags,
}

pub fn join(args: &Join) -> Result<()> {
    let (broker, run, mut own) =
        (args.broker.broker()?, &args.broker.run, args.site.check(args.rounds)?);
    let random = || format!("worker-{:08x}", RandomState::new().hash_one(0) as u32);
    let name = args.name.clone().or(args.broker.username.clone()).unwrap_or_else(random);
    let membership = Membership::new()
        .patience(args.broker.patience)
        .max_memory(args.max_memory)
        .rounds(args.rounds.unwrap_or(u32::MAX))
        .keeps_model(args.site.keeps_model())
        .final_weights(args.site.needs_final());
    let membership =
        if args.require_secure { membership.require_secure(args.min_peers) } else { membership };
    let (mut client, interrupt) =
        (Client::new(&broker, run, &name, membership)?, Interrupt::catch()?);
    let ended = work(
        &mut client,
        &mut own,
        &interrupt,
        &format!("connected to {broker} as {name}, for the run {run}"),
    );
    let saved = own.save(&client);
    let Departure { contributions, steps, loss, hash, .. } =
        ended.map_err(|error| also(error, &saved))?;
    let done = counted(contributions as usize, "contribution");
    if let (Some(signal), None) = (interrupt.signal(), hash) {
        return Err(also(
            Interrupted { signal, message: format!("left the run after {done}") }.into(),
            &saved,
        ));
    }
    let (hash, test) =
        (hash.map(|hash| hash.to_string()), of_site(None, client.score(), own.units));
    let scores = String::from_iter(
        test.iter().map(|(name, it)| format!(", {} {it:.4}", name.replace('_', " "))),
    );
    let spent = String::from_iter(own.spent.iter().map(Spent::line));
    print(&match hash {
        hash if args.json => {
            let mut line = json!({ "name": name, "contributions": contributions, "steps": steps, "loss": loss, "weights_sha256": hash });
            test.into_iter().for_each(|(name, figure)| line[name] = figure.into());
            own.spent.iter().for_each(|spent| spent.add_fields(&mut line));
            line.to_string()
        }
        Some(hash) => {
            format!(
                "{spent}the run has finished, with {done} from here{scores}\nweights sha256 {hash}"
            )
        }
        None => format!("{spent}left the run after {done}{scores}"),
    })?;
    saved
}

fn work(
    client: &mut Client,
    own: &mut Own<'_>,
    interrupt: &Interrupt,
    connected: &str,
) -> Result<Departure> {
    let mut unfit = None;
    loop {
        if interrupt.signal().is_some() {
            client.leave(Ok(()));
        }
        match client.next(TICK).map_err(|error| unfit.take().unwrap_or(error.into()))? {
            Some(Notice::Connected) => note(connected),
            Some(Notice::Disconnected(error)) => note(format!("{error}; trying again")),
            Some(Notice::Planned) => unfit = answer(client, own).err(),
            Some(Notice::Finished(departure)) => return Ok(departure),
            _ => {}
        }
    }
}

/// Accepts the plan, or leaves and gives the whole cause, which the coordinator is not told.
fn answer(client: &mut Client, own: &mut Own<'_>) -> Result<()> {
    let Some(plan) = client.plan() else { return Ok(()) };
    if let Err(error) = own.suits(client, plan) {
        client.leave(Err(Error::new(Code::InvalidArgument, "its flags do not suit the run")));
        return Err(error);
    }
    let site = own.site(client, plan).context(if own.is_private() {
        "the data or the budget does not fit the run"
    } else {
        "the data does not fit the run"
    });
    match site.inspect_err(|_| client.leave(Err(Plan::misfit(Code::InvalidArgument))))? {
        Some(site) => client.accept_site(site),
        None => client.accept(None),
    }
    Ok(())
}

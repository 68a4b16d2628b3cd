//! The mlp in candle: alone, and through tallygrad's adapter on a thread for each core.

use anyhow::Result;
use candle_core::{DType, Device, Module, Tensor};
use candle_nn::{AdamW, Optimizer, ParamsAdamW, VarBuilder, VarMap, linear, loss::cross_entropy};
use serde_json::json;
use tallygrad::candle::DataParallel;
use tallygrad_bench::{
    measure::{emit, rate},
    work::{BATCH, PIXELS, ROWS, fashion_mnist},
};

fn main() -> Result<()> {
    let (images, labels) = fashion_mnist(ROWS)?;
    let images = Tensor::from_vec(images, (ROWS, PIXELS), &Device::Cpu)?.to_dtype(DType::F32)?;
    let images = (images / 255.0)?;
    let labels = Tensor::from_vec(labels, ROWS, &Device::Cpu)?.to_dtype(DType::U32)?;
    // A stride that is prime to the row count visits them all, out of order.
    let mut order = (0..ROWS).map(|at| (at * 7919 % ROWS) as u32).cycle();

    for peer in ["candle", "tallygrad"] {
        let vars = VarMap::new();
        let builder = VarBuilder::from_varmap(&vars, DType::F32, &Device::Cpu);
        let hidden = linear(PIXELS, 128, builder.pp("hidden"))?;
        let output = linear(128, 10, builder.pp("output"))?;
        let loss = move |batch: &[Tensor]| {
            cross_entropy(&output.forward(&hidden.forward(&batch[0])?.relu()?)?, &batch[1])
        };
        let settings = ParamsAdamW { weight_decay: 0.0, ..ParamsAdamW::default() };
        let mut adam = AdamW::new(vars.all_vars(), settings)?;
        let mut parallel = DataParallel::new(&vars, loss.clone())?;
        let steps = rate(10, || {
            let rows = Tensor::from_iter(order.by_ref().take(BATCH), &Device::Cpu)?;
            let batch = [images.index_select(&rows, 0)?, labels.index_select(&rows, 0)?];
            match peer {
                "candle" => adam.backward_step(&loss(&batch)?)?,
                _ => _ = parallel.step(&mut adam, &batch.each_ref())?,
            }
            Ok(())
        })?;
        emit(peer, "mlp", "samples_per_s", steps * BATCH as f64, json!({}));
    }
    Ok(())
}

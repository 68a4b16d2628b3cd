//! A candle model under accumulation and on threads, against plain candle.

use std::{sync::mpsc, time::Duration};

use candle_core::{DType, Device::Cpu, Module, ModuleT, Tensor};
use candle_nn::{
    AdamW, Optimizer, SGD, VarBuilder, VarMap, batch_norm, linear, loss::cross_entropy,
};
use tallygrad::{
    BoxError, Code,
    candle::{Accumulator, DataParallel},
};

type Result<T = ()> = std::result::Result<T, BoxError>;

type Loss = Box<dyn Fn(&[Tensor]) -> candle_core::Result<Tensor> + Send + Sync>;

fn wave(len: usize, dtype: DType) -> candle_core::Result<Tensor> {
    Tensor::arange(1., len as f64 + 1., &Cpu)?.affine(1.7, 0.)?.sin()?.to_dtype(dtype)
}

/// A model with fixed first weights and a layer that it never uses, and its loss.
fn model(dtype: DType) -> Result<(VarMap, Loss)> {
    let vars = VarMap::new();
    let builder = VarBuilder::from_varmap(&vars, dtype, &Cpu);
    let (first, last) = (linear(4, 8, builder.pp("first"))?, linear(8, 3, builder.pp("last"))?);
    linear(2, 2, builder.pp("unused"))?;
    for var in vars.all_vars() {
        var.set(&(wave(var.elem_count(), dtype)? * 0.5)?.reshape(var.shape())?)?;
    }
    let loss = move |part: &[Tensor]| {
        cross_entropy(&last.forward(&first.forward(&part[0])?.tanh()?)?, &part[1])
    };
    Ok((vars, Box::new(loss)))
}

fn batch(dtype: DType, start: usize, rows: usize) -> Result<[Tensor; 2]> {
    let (x, y) = (
        wave(40, dtype)?.reshape((10, 4))?,
        Tensor::new(&[0_u32, 1, 2, 2, 1, 0, 0, 1, 2, 2], &Cpu)?,
    );
    Ok([x.narrow(0, start, rows)?, y.narrow(0, start, rows)?])
}

fn distance(a: &VarMap, b: &VarMap) -> Result<f64> {
    let (a, b) = (a.data().lock().unwrap(), b.data().lock().unwrap());
    a.iter().try_fold(0., |most: f64, (name, var)| {
        Ok(most.max(var.sub(&b[name])?.abs()?.max_all()?.to_dtype(DType::F64)?.to_scalar()?))
    })
}

#[test]
fn micro_batches_of_4_4_and_2_give_the_full_batchs_step() -> Result {
    for (dtype, limit) in [(DType::F32, 1e-6), (DType::F64, 1e-14)] {
        let ((whole, whole_loss), (parts, loss)) = (model(dtype)?, model(dtype)?);
        SGD::new(whole.all_vars(), 1.)?.backward_step(&whole_loss(&batch(dtype, 0, 10)?)?)?;
        assert!(distance(&whole, &parts)? > 0.01);

        let accumulator = Accumulator::new(&parts)?;
        for (start, rows) in [(0, 4), (4, 4), (8, 2)] {
            accumulator.add(&loss(&batch(dtype, start, rows)?)?, rows)?;
        }
        accumulator.step(&mut SGD::new(parts.all_vars(), 1.)?)?;
        println!("{dtype:?}: {:e}", distance(&whole, &parts)?);
        assert!(distance(&whole, &parts)? < limit);
    }
    Ok(())
}

#[test]
fn two_threads_match_one_and_plain_candle_after_20_steps() -> Result {
    let data @ [x, y] = &batch(DType::F32, 0, 10)?;
    let (plain, loss) = model(DType::F32)?;
    let mut optimizer = AdamW::new_lr(plain.all_vars(), 0.01)?;
    (0..20).try_for_each(|_| optimizer.backward_step(&loss(data)?))?;

    let train = |threads| -> Result<VarMap> {
        let (vars, loss) = model(DType::F32)?;
        let mut optimizer = AdamW::new_lr(vars.all_vars(), 0.01)?;
        let mut parallel = DataParallel::new(&vars, loss)?.replicas(3).threads(threads);
        (0..20).try_for_each(|_| parallel.step(&mut optimizer, &[x, y]).map(drop))?;
        Ok(vars)
    };
    let (one, two) = (train(1)?, train(2)?);
    assert_eq!(distance(&one, &two)?, 0.);
    // AdamW would have decayed the unused layer, had it got a gradient of zeros.
    println!("plain: {:e}", distance(&plain, &two)?);
    assert!(distance(&plain, &two)? < 1e-5);
    Ok(())
}

#[test]
fn a_copys_gradients_are_matched_by_name_and_a_bad_one_changes_nothing() -> Result {
    let ((vars, _), (copy, loss)) = (model(DType::F32)?, model(DType::F32)?);
    let (accumulator, loss) = (Accumulator::new(&vars)?, loss(&batch(DType::F32, 0, 10)?)?);
    assert_eq!(accumulator.take().unwrap_err().code(), Code::FailedPrecondition);
    assert!(accumulator.add(&loss, 10).unwrap_err().to_string().contains("depends on no variable"));
    accumulator.add_from(&copy, &loss.backward()?, 10)?;
    let error = accumulator.add_from(&copy, &(&loss * f64::NAN)?.backward()?, 10).unwrap_err();
    assert!(error.code() == Code::NotFinite && error.to_string().contains("first.bias"), "{error}");

    accumulator.step(&mut SGD::new(vars.all_vars(), 1.)?)?;
    SGD::new(copy.all_vars(), 1.)?.backward_step(&loss)?;
    assert!(distance(&vars, &copy)? < 1e-6);
    assert_eq!(Accumulator::new(&VarMap::new()).unwrap_err().code(), Code::InvalidArgument);
    Ok(())
}

#[test]
fn a_replica_that_fails_panics_or_hangs_fails_its_step_alone() -> Result {
    let ((vars, loss), (plain, plain_loss)) = (model(DType::F32)?, model(DType::F32)?);
    let (_keep, never) = mpsc::channel::<()>();
    let never = std::sync::Mutex::new(never);
    // The third tensor tells the last replica, which has 3 rows, what to do.
    let scripted = move |part: &[Tensor]| match part[2].to_vec1::<u32>()?[..] {
        [.., 1] => candle_core::bail!("no good"),
        [.., 2] => panic!("worse"),
        [.., 3] => never.lock().unwrap().recv().map_err(candle_core::Error::wrap).and(loss(part)),
        _ => loss(part),
    };
    let mut parallel = DataParallel::new(&vars, scripted)?.replicas(3).threads(2);
    let (data, mut optimizer) = (batch(DType::F32, 0, 10)?, SGD::new(vars.all_vars(), 1.)?);
    let script = |last: u32| Tensor::new(&[0, 0, 0, 0, 0, 0, 0, 0, 0, last], &Cpu);
    for (last, code) in [(1, Code::Failed), (2, Code::Panicked)] {
        let error =
            parallel.step(&mut optimizer, &[&data[0], &data[1], &script(last)?]).unwrap_err();
        assert_eq!(
            (error.code(), error.origin().and_then(|origin| origin.replica)),
            (code, Some(2))
        );
    }
    parallel = parallel.deadline(Duration::from_millis(200));
    let error = parallel.step(&mut optimizer, &[&data[0], &data[1], &script(3)?]).unwrap_err();
    assert_eq!(error.code(), Code::DeadlineExceeded);

    parallel = parallel.deadline(Duration::MAX);
    let mean = parallel.step(&mut optimizer, &[&data[0], &data[1], &script(0)?])?;
    let expected = plain_loss(&data)?;
    assert!((mean - expected.to_scalar::<f32>()?).abs() < 1e-6);
    SGD::new(plain.all_vars(), 1.)?.backward_step(&expected)?;
    assert!(distance(&vars, &plain)? < 1e-6);
    let uneven = parallel.step(&mut optimizer, &[&data[0], &data[1].narrow(0, 0, 9)?]);
    assert_eq!(uneven.unwrap_err().code(), Code::InvalidArgument);
    Ok(())
}

/// A batch norm of features that are far from 0, and its loss in training.
fn normed() -> Result<(VarMap, Loss)> {
    let vars = VarMap::new();
    let norm = batch_norm(4, 1e-5, VarBuilder::from_varmap(&vars, DType::F32, &Cpu))?;
    let loss =
        move |part: &[Tensor]| cross_entropy(&norm.forward_t(&(&part[0] + 50.)?, true)?, &part[1]);
    Ok((vars, Box::new(loss)))
}

fn statistics(vars: &VarMap) -> Result<Vec<f32>> {
    let vars = vars.data().lock().unwrap();
    Ok([vars["running_mean"].to_vec1()?, vars["running_var"].to_vec1::<f32>()?].concat())
}

#[test]
fn the_copies_running_statistics_reach_the_main_model() -> Result {
    let ((vars, _), mut expected) = (normed()?, [0.0; 8]);
    let accumulator = Accumulator::new(&vars)?;
    for (start, rows) in [(0, 7), (7, 3)] {
        let (copy, loss) = normed()?;
        accumulator.add_from(&copy, &loss(&batch(DType::F32, start, rows)?)?.backward()?, rows)?;
        let shares = statistics(&copy)?.into_iter().map(|it| it * rows as f32 / 10.0);
        expected.iter_mut().zip(shares).for_each(|(sum, share)| *sum += share);
    }
    let (copy, loss) = normed()?;
    let error = accumulator.add_from(&copy, &loss(&batch(DType::F32, 0, 1)?)?.backward()?, 1);
    assert!(error.unwrap_err().to_string().starts_with("running_var is not finite"));

    accumulator.step(&mut SGD::new(vars.all_vars(), 0.1)?)?;
    let found = statistics(&vars)?;
    let is_close = found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-5);
    assert!(is_close && found[0] > 4.0, "{found:?} is not {expected:?}");
    Ok(())
}

#[test]
fn replicas_update_running_statistics_in_order_and_a_failed_step_leaves_them() -> Result {
    let (plain, loss) = normed()?;
    for _ in 0..5 {
        for (start, rows) in [(0, 4), (4, 3), (7, 3)] {
            loss(&batch(DType::F32, start, rows)?)?;
        }
    }
    let ((vars, loss), [x, y]) = (normed()?, batch(DType::F32, 0, 10)?);
    // The first replica would be the last, if the others did not wait for it.
    let late = move |part: &[Tensor]| {
        std::thread::sleep(Duration::from_millis(if part[0].dim(0)? == 4 { 10 } else { 0 }));
        loss(part)
    };
    let mut parallel = DataParallel::new(&vars, late)?.replicas(3).threads(3);
    let mut optimizer = SGD::new(vars.all_vars(), 0.1)?;
    (0..5).try_for_each(|_| parallel.step(&mut optimizer, &[&x, &y]).map(drop))?;
    assert_eq!(statistics(&vars)?, statistics(&plain)?);

    let [x, y] = batch(DType::F32, 0, 5)?;
    assert_eq!(parallel.step(&mut optimizer, &[&x, &y]).unwrap_err().code(), Code::NotFinite);
    assert_eq!(statistics(&vars)?, statistics(&plain)?);
    Ok(())
}

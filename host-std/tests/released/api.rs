// Written by scripts/record-rust-api.py from the last release. Do not edit.
fn f1<'a>(x: &api::Batch<'a>) { let api::Batch { weights, gradient, columns, rows, context, .. } = x; let _: *const &'a [f32] = weights; let _: *const &'a mut [f32] = gradient; let _: *const &'a [api::View<'a>] = columns; let _: *const usize = rows; let _: *const api::launch::Context = context; }
fn f2(x: api::BoxError) -> Box<dyn std::error::Error + Send + Sync> { x }
fn f3<F>(x: &api::FromFn<F>) { let api::FromFn { .. } = x; }
fn f4(x: &api::StdRawMutex) { let api::StdRawMutex { .. } = x; }
fn f5(x: &api::Trained) { let api::Trained { weights, steps, loss, samples, elapsed, progress_error, .. } = x; let _: *const Vec<f32> = weights; let _: *const u32 = steps; let _: *const f32 = loss; let _: *const u64 = samples; let _: *const std::time::Duration = elapsed; let _: *const Option<api::Error> = progress_error; }
fn f6(x0: &api::Trained) -> api::train::WeightsHash { <api::Trained>::hash(x0) }
fn f7(x0: &api::Trained) -> f64 { <api::Trained>::samples_per_second(x0) }
fn f8<E, D>(x: &api::Trainer<E, D>) { let api::Trainer { .. } = x; }
fn f9<E, D>(executable: E, parameters: &api::program::Parameters, dataset: D, settings: api::train::Settings) -> api::Trainer<E, D> where E: api::launch::Executable + Clone + Send + 'static, D: api::train::Dataset + Send + Sync + 'static { <api::Trainer<E, D>>::new(executable, parameters, dataset, settings) }
fn f10<E, D>(x0: api::Trainer<E, D>, threads: usize) -> api::Trainer<E, D> where E: api::launch::Executable + Clone + Send + 'static, D: api::train::Dataset + Send + Sync + 'static { <api::Trainer<E, D>>::threads(x0, threads) }
fn f11<E, D>(x0: api::Trainer<E, D>, weights: Vec<f32>) -> api::Trainer<E, D> where E: api::launch::Executable + Clone + Send + 'static, D: api::train::Dataset + Send + Sync + 'static { <api::Trainer<E, D>>::weights(x0, weights) }
fn f12<E, D>(x0: api::Trainer<E, D>, checkpoint: Vec<u8>) -> api::Trainer<E, D> where E: api::launch::Executable + Clone + Send + 'static, D: api::train::Dataset + Send + Sync + 'static { <api::Trainer<E, D>>::resume(x0, checkpoint) }
fn f13<E, D>(x0: api::Trainer<E, D>, every: std::time::Duration, save: impl FnMut(&[u8]) -> api::Result<(), api::BoxError> + Send + 'static) -> api::Trainer<E, D> where E: api::launch::Executable + Clone + Send + 'static, D: api::train::Dataset + Send + Sync + 'static { <api::Trainer<E, D>>::on_checkpoint(x0, every, save) }
fn f14<E, D>(x0: api::Trainer<E, D>, stop: impl FnMut() -> bool + Send + 'static) -> api::Trainer<E, D> where E: api::launch::Executable + Clone + Send + 'static, D: api::train::Dataset + Send + Sync + 'static { <api::Trainer<E, D>>::stop_when(x0, stop) }
fn f15<E, D>(x0: api::Trainer<E, D>, callback: impl Fn(api::train::Progress) + Send + Sync + 'static) -> api::Trainer<E, D> where E: api::launch::Executable + Clone + Send + 'static, D: api::train::Dataset + Send + Sync + 'static { <api::Trainer<E, D>>::on_progress(x0, callback) }
fn f16<E, D>(x0: api::Trainer<E, D>, consumer: u32, callback: impl Fn(api::outfeed::Item<'_>) + Send + Sync + 'static) -> api::Trainer<E, D> where E: api::launch::Executable + Clone + Send + 'static, D: api::train::Dataset + Send + Sync + 'static { <api::Trainer<E, D>>::on_outfeed(x0, consumer, callback) }
fn f17<E, D>(x0: &api::Trainer<E, D>) -> api::Result<api::train::Job> where E: api::launch::Executable + Clone + Send + 'static, D: api::train::Dataset + Send + Sync + 'static { <api::Trainer<E, D>>::job(x0) }
fn f18<E, D>(x0: &api::Trainer<E, D>) -> api::Result<api::train::Memory> where E: api::launch::Executable + Clone + Send + 'static, D: api::train::Dataset + Send + Sync + 'static { <api::Trainer<E, D>>::memory(x0) }
fn f19<E, D>(x0: api::Trainer<E, D>) -> api::Result<api::Trained> where E: api::launch::Executable + Clone + Send + 'static, D: api::train::Dataset + Send + Sync + 'static { <api::Trainer<E, D>>::run(x0) }
fn f20<E, D>(x0: api::Trainer<E, D>, steps: u32) -> api::Result<(api::Trained, Vec<u8>)> where E: api::launch::Executable + Clone + Send + 'static, D: api::train::Dataset + Send + Sync + 'static { <api::Trainer<E, D>>::run_until(x0, steps) }
fn f21<K>(x: &api::blocking::Accumulator<K>) where K: api::accumulator::Sum { let api::blocking::Accumulator { .. } = x; }
fn f22<T>(shape: impl Into<api::Shape>) -> api::blocking::Accumulator<api::accumulator::Dense<Vec<T>>> where T: api::Float { <api::blocking::Accumulator<api::accumulator::Dense<Vec<T>>>>::dense(shape) }
fn f23<T>(shape: impl Into<api::Shape>) -> api::blocking::Accumulator<api::accumulator::Sparse<Vec<T>, Vec<api::accumulator::Row>>> where T: api::Float { <api::blocking::Accumulator<api::accumulator::Sparse<Vec<T>, Vec<api::accumulator::Row>>>>::sparse(shape) }
fn f24<K>(sum: K) -> api::blocking::Accumulator<K> where K: api::accumulator::Sum + Clone { <api::blocking::Accumulator<K>>::new(sum) }
fn f25<K>(sum: K, configure: impl FnOnce(api::accumulator::Accumulator<K, api::Heap>) -> api::accumulator::Accumulator<K, api::Heap>) -> api::blocking::Accumulator<K> where K: api::accumulator::Sum + Clone { <api::blocking::Accumulator<K>>::configured(sum, configure) }
fn f26<'a, K>(x0: &api::blocking::Accumulator<K>, gradient: impl Into<<K as api::accumulator::Sum>::Gradient<'a>>, contribution: api::accumulator::Contribution, timeout: std::time::Duration) -> api::Result<api::accumulator::Applied> where K: api::accumulator::Sum + Clone { <api::blocking::Accumulator<K>>::apply(x0, gradient, contribution, timeout) }
fn f27<K>(x0: &api::blocking::Accumulator<K>, batch: &[(<K as api::accumulator::Sum>::Gradient<'_>, api::accumulator::Contribution)], timeout: std::time::Duration) -> Vec<api::Result<api::accumulator::Applied>> where K: api::accumulator::Sum + Clone { <api::blocking::Accumulator<K>>::apply_all(x0, batch, timeout) }
fn f28<K>(x0: &api::blocking::Accumulator<K>, count: u32, timeout: std::time::Duration) -> api::Result<api::accumulator::Round<K>> where K: api::accumulator::Sum + Clone { <api::blocking::Accumulator<K>>::take(x0, count, timeout) }
fn f29<K>(x0: &api::blocking::Accumulator<K>, count: u32, spare: K, timeout: std::time::Duration) -> api::Result<api::accumulator::Round<K>> where K: api::accumulator::Sum + Clone { <api::blocking::Accumulator<K>>::take_reusing(x0, count, spare, timeout) }
fn f30<K>(x0: &api::blocking::Accumulator<K>, count: u32, cancel: &api::blocking::Cancel, timeout: std::time::Duration) -> api::Result<api::accumulator::Round<K>> where K: api::accumulator::Sum + Clone { <api::blocking::Accumulator<K>>::take_or_cancel(x0, count, cancel, timeout) }
fn f31<K>(x0: &api::blocking::Accumulator<K>) -> i64 where K: api::accumulator::Sum + Clone { <api::blocking::Accumulator<K>>::step(x0) }
fn f32<K>(x0: &api::blocking::Accumulator<K>, step: i64) where K: api::accumulator::Sum + Clone { <api::blocking::Accumulator<K>>::set_step(x0, step) }
fn f33<K>(x0: &api::blocking::Accumulator<K>) -> api::accumulator::Counters where K: api::accumulator::Sum + Clone { <api::blocking::Accumulator<K>>::counters(x0) }
fn f34<K>(x0: &api::blocking::Accumulator<K>, error: api::Error) where K: api::accumulator::Sum + Clone { <api::blocking::Accumulator<K>>::close(x0, error) }
fn f35<'this, K>(x0: &'this api::blocking::Accumulator<K>) -> &'this api::sync::Shared<api::StdRawMutex, api::accumulator::Accumulator<K, api::Heap>> where K: api::accumulator::Sum + Clone { <api::blocking::Accumulator<K>>::shared(x0) }
fn f36<'a>(x: &api::blocking::Call<'a>) { let api::blocking::Call { context, arguments, .. } = x; let _: *const api::launch::Context = context; let _: *const Vec<std::sync::Arc<api::blocking::Tensor>> = arguments; }
fn f37(x0: &api::blocking::Call<'_>, consumer: u32, arrays: &[api::View<'_>]) -> api::Result<api::outfeed::Sent> { <api::blocking::Call<'_>>::send(x0, consumer, arrays) }
fn f38(x: &api::blocking::Cancel) { let api::blocking::Cancel { .. } = x; }
fn f39() -> api::blocking::Cancel { <api::blocking::Cancel>::new() }
fn f40(x0: &api::blocking::Cancel) { <api::blocking::Cancel>::cancel(x0) }
fn f41(x0: &api::blocking::Cancel) -> bool { <api::blocking::Cancel>::is_cancelled(x0) }
fn f42(x: &api::blocking::Devices) { let api::blocking::Devices { .. } = x; }
fn f43(devices: u32) -> api::Result<api::blocking::Devices> { <api::blocking::Devices>::new(devices) }
fn f44(devices: u32) -> api::blocking::DevicesBuilder { <api::blocking::Devices>::builder(devices) }
fn f45(x0: &api::blocking::Devices, tensor: api::blocking::Tensor) -> api::Result<api::blocking::Resident> { <api::blocking::Devices>::put(x0, tensor) }
fn f46(x0: &api::blocking::Devices, declared: api::handle::Declaration) -> api::Result<(api::blocking::Promise, api::blocking::Resident)> { <api::blocking::Devices>::promise(x0, declared) }
fn f47<'r, A>(x0: &api::blocking::Devices, launch: &api::launch::Launch<'_, api::blocking::Function>, arguments: &[A], timeout: std::time::Duration) -> api::Result<api::blocking::Launched> where A: AsRef<[&'r api::blocking::Resident]> { <api::blocking::Devices>::launch::<A>(x0, launch, arguments, timeout) }
fn f48(x0: &api::blocking::Devices) -> api::Instant { <api::blocking::Devices>::now(x0) }
fn f49<'this>(x0: &'this api::blocking::Devices) -> &'this api::blocking::Outfeed { <api::blocking::Devices>::outfeed(x0) }
fn f50(x0: &api::blocking::Devices, timeout: std::time::Duration) -> api::Result<()> { <api::blocking::Devices>::barrier(x0, timeout) }
fn f51(x0: api::blocking::Devices, timeout: std::time::Duration) -> api::Result<()> { <api::blocking::Devices>::shut_down(x0, timeout) }
fn f52(x: &api::blocking::DevicesBuilder) { let api::blocking::DevicesBuilder { .. } = x; }
fn f53(x0: api::blocking::DevicesBuilder, in_flight_limit: u32) -> api::blocking::DevicesBuilder { <api::blocking::DevicesBuilder>::in_flight_limit(x0, in_flight_limit) }
fn f54(x0: api::blocking::DevicesBuilder, outfeed_bytes: usize) -> api::blocking::DevicesBuilder { <api::blocking::DevicesBuilder>::outfeed_bytes(x0, outfeed_bytes) }
fn f55(x0: api::blocking::DevicesBuilder, capacity: api::launch::Capacity) -> api::blocking::DevicesBuilder { <api::blocking::DevicesBuilder>::capacity(x0, capacity) }
fn f56(x0: api::blocking::DevicesBuilder) -> api::Result<api::blocking::Devices> { <api::blocking::DevicesBuilder>::start(x0) }
fn f57(x: &api::blocking::Function) { let api::blocking::Function { .. } = x; }
fn f58(body: impl Fn(api::blocking::Call<'_>) -> api::Result<Vec<api::blocking::Tensor>, api::BoxError> + Send + Sync + 'static) -> api::blocking::Function { <api::blocking::Function>::new(body) }
fn f59<E>(executable: E) -> api::blocking::Function where E: api::launch::Executable + Clone + Send + 'static { <api::blocking::Function>::executable::<E>(executable) }
fn f60<V>(x: &api::blocking::Handles<V>) { let api::blocking::Handles { .. } = x; }
fn f61<V>(handles: usize) -> api::blocking::Handles<V> { <api::blocking::Handles<V>>::new(handles) }
fn f62<V>(x0: &api::blocking::Handles<V>, declared: api::handle::Declaration) -> api::Result<api::handle::Handle> { <api::blocking::Handles<V>>::create(x0, declared) }
fn f63<V>(x0: &api::blocking::Handles<V>, handle: api::handle::Handle, ty: api::TensorType, value: V) -> api::Result<()> { <api::blocking::Handles<V>>::set(x0, handle, ty, value) }
fn f64<V>(x0: &api::blocking::Handles<V>, handle: api::handle::Handle, error: api::Error) { <api::blocking::Handles<V>>::poison(x0, handle, error) }
fn f65<V>(x0: &api::blocking::Handles<V>, handle: api::handle::Handle) -> api::Result<()> { <api::blocking::Handles<V>>::release(x0, handle) }
fn f66<V>(x0: &api::blocking::Handles<V>, handle: api::handle::Handle, timeout: std::time::Duration) -> api::Result<V> where V: Clone { <api::blocking::Handles<V>>::value(x0, handle, timeout) }
fn f67<V>(x0: &api::blocking::Handles<V>, handle: api::handle::Handle, timeout: std::time::Duration) -> api::Result<api::Shape> { <api::blocking::Handles<V>>::shape(x0, handle, timeout) }
fn f68<V>(x0: &api::blocking::Handles<V>, handle: api::handle::Handle, timeout: std::time::Duration) -> api::Result<usize> { <api::blocking::Handles<V>>::rank(x0, handle, timeout) }
fn f69<V>(x0: &api::blocking::Handles<V>, handle: api::handle::Handle, axis: usize, timeout: std::time::Duration) -> api::Result<usize> { <api::blocking::Handles<V>>::dim(x0, handle, axis, timeout) }
fn f70<V>(x0: &api::blocking::Handles<V>, handle: api::handle::Handle, timeout: std::time::Duration) -> api::Result<api::handle::Address> { <api::blocking::Handles<V>>::address(x0, handle, timeout) }
fn f71<V>(x0: &api::blocking::Handles<V>, resend_after: std::time::Duration, timeout: std::time::Duration) -> api::Result<api::handle::Address> { <api::blocking::Handles<V>>::next_release(x0, resend_after, timeout) }
fn f72<V>(x0: &api::blocking::Handles<V>, release: api::handle::Address) { <api::blocking::Handles<V>>::acknowledge(x0, release) }
fn f73<'this, V>(x0: &'this api::blocking::Handles<V>) -> &'this api::sync::Shared<api::StdRawMutex, api::handle::Handles<V, api::Heap>> { <api::blocking::Handles<V>>::shared(x0) }
fn f74(x: &api::blocking::Launched) { let api::blocking::Launched { run, outputs, .. } = x; let _: *const api::launch::RunId = run; let _: *const Vec<Vec<api::blocking::Resident>> = outputs; }
fn f75(x: &api::blocking::Outfeed) { let api::blocking::Outfeed { .. } = x; }
fn f76(bytes: usize, devices: u32) -> api::Result<api::blocking::Outfeed> { <api::blocking::Outfeed>::new(bytes, devices) }
fn f77(x0: &api::blocking::Outfeed, consumer: u32, arrays: &[api::TensorType], when_full: api::outfeed::WhenFull) -> api::Result<()> { <api::blocking::Outfeed>::register(x0, consumer, arrays, when_full) }
fn f78(x0: &api::blocking::Outfeed, callback: impl Fn(api::outfeed::Item<'_>) -> api::Result<(), api::BoxError> + Send + Sync + 'static) -> api::Result<()> { <api::blocking::Outfeed>::listen(x0, callback) }
fn f79(x0: &api::blocking::Outfeed, device: u32, consumer: u32, arrays: &[api::View<'_>], timeout: std::time::Duration) -> api::Result<api::outfeed::Sent> { <api::blocking::Outfeed>::send(x0, device, consumer, arrays, timeout) }
fn f80(x0: &api::blocking::Outfeed, device: u32, bytes: &[u8], timeout: std::time::Duration) -> api::Result<api::outfeed::Framed> { <api::blocking::Outfeed>::send_frame(x0, device, bytes, timeout) }
fn f81(x0: &api::blocking::Outfeed, device: u32, timeout: std::time::Duration) -> api::Result<Option<api::blocking::Record>> { <api::blocking::Outfeed>::receive(x0, device, timeout) }
fn f82(x0: &api::blocking::Outfeed, timeout: std::time::Duration) -> api::Result<()> { <api::blocking::Outfeed>::barrier(x0, timeout) }
fn f83(x0: &api::blocking::Outfeed, timeout: std::time::Duration) -> api::Result<()> { <api::blocking::Outfeed>::shut_down(x0, timeout) }
fn f84(x0: &api::blocking::Outfeed, consumer: u32) -> api::Result<api::outfeed::Counters> { <api::blocking::Outfeed>::counters(x0, consumer) }
fn f85<'this>(x0: &'this api::blocking::Outfeed) -> &'this api::sync::Shared<api::StdRawMutex, api::outfeed::Outfeed<Vec<u8>, api::Heap>> { <api::blocking::Outfeed>::shared(x0) }
fn f86(x: &api::blocking::Promise) { let api::blocking::Promise { .. } = x; }
fn f87(x0: api::blocking::Promise, tensor: api::blocking::Tensor) -> api::Result<()> { <api::blocking::Promise>::set(x0, tensor) }
fn f88(x0: api::blocking::Promise, error: api::Error) { <api::blocking::Promise>::poison(x0, error) }
fn f89(x: &api::blocking::Record) { let api::blocking::Record { consumer, arrays, .. } = x; let _: *const u32 = consumer; let _: *const Vec<api::blocking::Tensor> = arrays; }
fn f90(x: &api::blocking::Resident) { let api::blocking::Resident { .. } = x; }
fn f91(x0: &api::blocking::Resident, timeout: std::time::Duration) -> api::Result<std::sync::Arc<api::blocking::Tensor>> { <api::blocking::Resident>::wait(x0, timeout) }
async fn f92(x0: &api::blocking::Resident, until: impl std::future::Future<Output = ()>) -> api::Result<std::sync::Arc<api::blocking::Tensor>> { <api::blocking::Resident>::ready(x0, until).await }
fn f93(x0: &api::blocking::Resident, timeout: std::time::Duration) -> api::Result<api::Shape> { <api::blocking::Resident>::shape(x0, timeout) }
fn f94(x0: &api::blocking::Resident) { <api::blocking::Resident>::delete(x0) }
fn f95(x: &api::blocking::Tensor) { let api::blocking::Tensor { .. } = x; }
fn f96(shape: impl Into<api::Shape>, elements: impl Into<Vec<f32>>) -> api::Result<api::blocking::Tensor> { <api::blocking::Tensor>::f32(shape, elements) }
fn f97(shape: impl Into<api::Shape>, elements: impl Into<Vec<i32>>) -> api::Result<api::blocking::Tensor> { <api::blocking::Tensor>::i32(shape, elements) }
fn f98(ty: api::TensorType) -> api::Result<api::blocking::Tensor> { <api::blocking::Tensor>::zeros(ty) }
fn f99(x0: &api::blocking::Tensor) -> api::TensorType { <api::blocking::Tensor>::ty(x0) }
fn f100<'this>(x0: &'this api::blocking::Tensor) -> api::Result<&'this [f32]> { <api::blocking::Tensor>::as_f32(x0) }
fn f101<'this>(x0: &'this api::blocking::Tensor) -> api::Result<&'this [i32]> { <api::blocking::Tensor>::as_i32(x0) }
fn f102<'this>(x0: &'this api::blocking::Tensor) -> api::View<'this> { <api::blocking::Tensor>::view(x0) }
fn f103<'this>(x0: &'this mut api::blocking::Tensor) -> api::ViewMut<'this> { <api::blocking::Tensor>::view_mut(x0) }
fn f104() -> api::program::Builder { api::builder() }
fn f105<F>(function: F) -> api::FromFn<F> where F: FnMut(api::Batch<'_>) -> api::Result<f32, api::BoxError> { api::from_fn::<F>(function) }
fn f106(path: impl AsRef<std::path::Path>, bytes: &[u8]) -> std::io::Result<()> { api::write_atomically(path, bytes) }
fn f107(x: *const api::StdRawMutex) -> *const (impl Send + Sync + Unpin + api::sync::RawMutex + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
fn f108(x: *const api::Trained) -> *const (impl Clone + Send + Sync + Unpin + std::fmt::Debug + ?Sized) { x }
fn f109(x: *const api::blocking::Cancel) -> *const (impl Clone + Default + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
fn f110(x: *const api::blocking::Devices) -> *const (impl Send + Sync + Unpin + std::fmt::Debug + ?Sized) { x }
fn f111(x: *const api::blocking::DevicesBuilder) -> *const (impl Clone + Copy + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
fn f112(x: *const api::blocking::Function) -> *const (impl Clone + Send + Sync + Unpin + std::fmt::Debug + ?Sized) { x }
fn f113(x: *const api::blocking::Launched) -> *const (impl Send + Sync + Unpin + std::fmt::Debug + ?Sized) { x }
fn f114(x: *const api::blocking::Outfeed) -> *const (impl Clone + Send + Sync + Unpin + std::fmt::Debug + ?Sized) { x }
fn f115(x: *const api::blocking::Promise) -> *const (impl Send + Sync + Unpin + std::fmt::Debug + ?Sized) { x }
fn f116(x: *const api::blocking::Record) -> *const (impl Clone + PartialEq + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
fn f117(x: *const api::blocking::Resident) -> *const (impl Clone + Send + Sync + Unpin + std::fmt::Debug + ?Sized) { x }
fn f118(x: *const api::blocking::Tensor) -> *const (impl Clone + PartialEq + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
fn f119<'a>(x: *const api::Batch<'a>) -> *const (impl Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + ?Sized) { x }
fn f120<'a>(x: *const api::blocking::Call<'a>) -> *const (impl Send + Sync + Unpin + std::fmt::Debug + ?Sized) { x }
fn f121<'any>(x: *const api::blocking::Tensor) -> *const (impl From<api::View<'any>> + ?Sized) { x }
fn f122<E, D>(x: *const api::Trainer<E, D>) -> *const (impl Send + ?Sized) where E: Send, D: Send { x }
fn f123<E, D>(x: *const api::Trainer<E, D>) -> *const (impl Unpin + ?Sized) where E: Unpin, D: Unpin { x }
fn f124<E, D>(x: *const api::Trainer<E, D>) -> *const (impl std::fmt::Debug + ?Sized) { x }
fn f125<F>(x: *const api::FromFn<F>) -> *const (impl Clone + ?Sized) where F: Clone { x }
fn f126<F>(x: *const api::FromFn<F>) -> *const (impl Send + ?Sized) where F: Send { x }
fn f127<F>(x: *const api::FromFn<F>) -> *const (impl Sync + ?Sized) where F: Sync { x }
fn f128<F>(x: *const api::FromFn<F>) -> *const (impl Unpin + ?Sized) where F: Unpin { x }
fn f129<F>(x: *const api::FromFn<F>) -> *const (impl api::launch::Executable + ?Sized) where F: FnMut(api::Batch<'_>) -> api::Result<f32, api::BoxError> { x }
fn f130<F>(x: *const api::FromFn<F>) -> *const (impl std::fmt::Debug + ?Sized) { x }
fn f131<F>(x: *const api::FromFn<F>) -> *const (impl std::panic::RefUnwindSafe + ?Sized) where F: std::panic::RefUnwindSafe { x }
fn f132<F>(x: *const api::FromFn<F>) -> *const (impl std::panic::UnwindSafe + ?Sized) where F: std::panic::UnwindSafe { x }
fn f133<K>(x: *const api::blocking::Accumulator<K>) -> *const (impl Clone + ?Sized) where K: Clone + api::accumulator::Sum { x }
fn f134<K>(x: *const api::blocking::Accumulator<K>) -> *const (impl Send + Sync + ?Sized) where K: api::accumulator::Sum, K: Sync + Send { x }
fn f135<K>(x: *const api::blocking::Accumulator<K>) -> *const (impl Unpin + ?Sized) where K: api::accumulator::Sum { x }
fn f136<K>(x: *const api::blocking::Accumulator<K>) -> *const (impl std::fmt::Debug + ?Sized) where K: std::fmt::Debug + api::accumulator::Sum { x }
fn f137<V>(x: *const api::blocking::Handles<V>) -> *const (impl Clone + ?Sized) where V: Clone { x }
fn f138<V>(x: *const api::blocking::Handles<V>) -> *const (impl Send + Sync + ?Sized) where V: Send { x }
fn f139<V>(x: *const api::blocking::Handles<V>) -> *const (impl Unpin + ?Sized) { x }
fn f140<V>(x: *const api::blocking::Handles<V>) -> *const (impl std::fmt::Debug + ?Sized) where V: std::fmt::Debug { x }
use api::Buffer as _;
use api::Code as _;
use api::DType as _;
use api::Data as _;
use api::Error as _;
use api::Fixed as _;
use api::Float as _;
use api::Heap as _;
use api::Instant as _;
use api::Origin as _;
use api::Refused as _;
use api::Result as _;
use api::Shape as _;
use api::Shortfall as _;
use api::Simd as _;
use api::Tables as _;
use api::TensorType as _;
use api::View as _;
use api::ViewMut as _;
use api::accumulator::Accumulator as _;
use api::accumulator::Applied as _;
use api::accumulator::Contribution as _;
use api::accumulator::Counters as _;
use api::accumulator::Dense as _;
use api::accumulator::Gradient as _;
use api::accumulator::Named as _;
use api::accumulator::NamedGradient as _;
use api::accumulator::Reduction as _;
use api::accumulator::Round as _;
use api::accumulator::Row as _;
use api::accumulator::Sparse as _;
use api::accumulator::SparseGradient as _;
use api::accumulator::State as _;
use api::accumulator::Sum as _;
use api::accumulator::Take as _;
use api::accumulator::Taken as _;
use api::accumulator::Ticket as _;
use api::accumulator::Values as _;
use api::bf16 as _;
use api::f16 as _;
use api::handle::Address as _;
use api::handle::Declaration as _;
use api::handle::Handle as _;
use api::handle::Handles as _;
use api::handle::Key as _;
use api::handle::Store as _;
use api::launch::Assignment as _;
use api::launch::Capacity as _;
use api::launch::Context as _;
use api::launch::Executable as _;
use api::launch::Form as _;
use api::launch::Frame as _;
use api::launch::Launch as _;
use api::launch::Launcher as _;
use api::launch::Placement as _;
use api::launch::RunId as _;
use api::launch::Signature as _;
use api::launch::Status as _;
use api::launch::Trainable as _;
use api::outfeed::Barrier as _;
use api::outfeed::Counters as _;
use api::outfeed::Discard as _;
use api::outfeed::Framed as _;
use api::outfeed::HEADER_BYTES as _;
use api::outfeed::Item as _;
use api::outfeed::Outfeed as _;
use api::outfeed::Sent as _;
use api::outfeed::Sink as _;
use api::outfeed::State as _;
use api::outfeed::WhenFull as _;
use api::outfeed::write_frame as _;
use api::program::Builder as _;
use api::program::Gradient as _;
use api::program::Init as _;
use api::program::Interpreter as _;
use api::program::Optionals as _;
use api::program::Padding as _;
use api::program::Parameter as _;
use api::program::Parameters as _;
use api::program::Program as _;
use api::program::Value as _;
use api::sync::Borrowed as _;
use api::sync::CriticalSectionRawMutex as _;
use api::sync::HoldsHandles as _;
use api::sync::Machine as _;
use api::sync::NoopRawMutex as _;
use api::sync::RawMutex as _;
use api::sync::Session as _;
use api::sync::Shared as _;
use api::sync::SpinRawMutex as _;
use api::train::Checkpoint as _;
use api::train::Coordinator as _;
use api::train::Dataset as _;
use api::train::Evaluation as _;
use api::train::Examples as _;
use api::train::Export as _;
use api::train::ExportWriter as _;
use api::train::Job as _;
use api::train::MAX_COLUMNS as _;
use api::train::Memory as _;
use api::train::Model as _;
use api::train::ModelFile as _;
use api::train::Needs as _;
use api::train::Optimizer as _;
use api::train::Outcome as _;
use api::train::Position as _;
use api::train::Progress as _;
use api::train::Report as _;
use api::train::Rows as _;
use api::train::Scaling as _;
use api::train::Settings as _;
use api::train::State as _;
use api::train::StoredExamples as _;
use api::train::Task as _;
use api::train::WeightsHash as _;
use api::train::Worker as _;
use api::train::evaluate as _;
use api::train::predict as _;
use api::wire::Client as _;
use api::wire::ClientState as _;
use api::wire::Contributor as _;
use api::wire::Departure as _;
use api::wire::Event as _;
use api::wire::Federation as _;
use api::wire::MAX_FRAME as _;
use api::wire::MAX_NAME as _;
use api::wire::MIN_FRAME as _;
use api::wire::Member as _;
use api::wire::MemberState as _;
use api::wire::Membership as _;
use api::wire::Plan as _;
use api::wire::Run as _;
use api::wire::Server as _;
use api::wire::Step as _;
use api::wire::Topic as _;
use api::wire::Topics as _;
use api::wire::Transmit as _;
#[cfg(feature = "mqtt")] fn f278(x: &api::mqtt::Broker) { let api::mqtt::Broker { .. } = x; }
#[cfg(feature = "mqtt")] fn f279(url: &str) -> api::Result<api::mqtt::Broker> { <api::mqtt::Broker>::new(url) }
#[cfg(feature = "mqtt")] fn f280(x0: api::mqtt::Broker, user: impl Into<String>, password: impl Into<String>) -> api::mqtt::Broker { <api::mqtt::Broker>::login(x0, user, password) }
#[cfg(feature = "mqtt")] fn f281(x0: api::mqtt::Broker, pem: &[u8]) -> api::Result<api::mqtt::Broker> { <api::mqtt::Broker>::trust(x0, pem) }
#[cfg(feature = "mqtt")] fn f282(x0: api::mqtt::Broker, bytes: u32) -> api::mqtt::Broker { <api::mqtt::Broker>::max_packet(x0, bytes) }
#[cfg(feature = "mqtt")] fn f283<D>(x: &api::mqtt::Client<D>) { let api::mqtt::Client { .. } = x; }
#[cfg(feature = "mqtt")] fn f284<D>(broker: &api::mqtt::Broker, run: &str, name: &str, membership: api::wire::Membership) -> api::Result<api::mqtt::Client<D>> where D: api::train::Dataset { <api::mqtt::Client<D>>::new(broker, run, name, membership) }
#[cfg(feature = "mqtt")] fn f285<D>(x0: &mut api::mqtt::Client<D>, data: impl FnOnce(&api::wire::Plan<'_>) -> api::Result<Option<D>>) -> api::Result<api::wire::Departure> where D: api::train::Dataset { <api::mqtt::Client<D>>::run(x0, data) }
#[cfg(feature = "mqtt")] fn f286<D>(x0: &mut api::mqtt::Client<D>, timeout: std::time::Duration) -> api::Result<Option<api::mqtt::Notice<api::wire::Departure>>> where D: api::train::Dataset { <api::mqtt::Client<D>>::next(x0, timeout) }
#[cfg(feature = "mqtt")] fn f287<D>(x0: &mut api::mqtt::Client<D>, dataset: Option<D>) where D: api::train::Dataset { <api::mqtt::Client<D>>::accept(x0, dataset) }
#[cfg(feature = "mqtt")] fn f288<D>(x0: &mut api::mqtt::Client<D>, outcome: api::Result<()>) where D: api::train::Dataset { <api::mqtt::Client<D>>::leave(x0, outcome) }
#[cfg(feature = "mqtt")] fn f289(x: api::mqtt::Client) -> api::mqtt::Client<api::train::Examples<'static>> { x }
#[cfg(feature = "mqtt")] fn f290<T>(x: &api::mqtt::Notice<T>) { match x { api::mqtt::Notice::Connected => { } api::mqtt::Notice::Disconnected(_0) => { let _: *const api::Error = _0; } api::mqtt::Notice::Event(_0) => { let _: *const api::wire::Event = _0; } api::mqtt::Notice::Planned => { } api::mqtt::Notice::Finished(_0) => { let _: *const T = _0; } _ => {} } }
#[cfg(feature = "mqtt")] fn f291(x: &api::mqtt::Server) { let api::mqtt::Server { .. } = x; }
#[cfg(feature = "mqtt")] fn f292(broker: &api::mqtt::Broker, run: api::wire::Run) -> api::Result<api::mqtt::Server> { <api::mqtt::Server>::new(broker, run) }
#[cfg(feature = "mqtt")] fn f293(x0: &mut api::mqtt::Server) -> api::Result<api::train::Outcome> { <api::mqtt::Server>::run(x0) }
#[cfg(feature = "mqtt")] fn f294(x0: &mut api::mqtt::Server, timeout: std::time::Duration) -> api::Result<Option<api::mqtt::Notice<api::train::Outcome>>> { <api::mqtt::Server>::next(x0, timeout) }
#[cfg(feature = "mqtt")] fn f295(x0: &mut api::mqtt::Server, error: api::Error) { <api::mqtt::Server>::abort(x0, error) }
#[cfg(feature = "mqtt")] fn f296(x: *const api::mqtt::Broker) -> *const (impl Clone + Send + Sync + Unpin + std::fmt::Debug + std::fmt::Display + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
#[cfg(feature = "mqtt")] fn f297(x: *const api::mqtt::Server) -> *const (impl Send + Unpin + std::fmt::Debug + std::ops::Deref<Target = api::wire::Server> + ?Sized) { x }
#[cfg(feature = "mqtt")] fn f298<D>(x: *const api::mqtt::Client<D>) -> *const (impl Send + ?Sized) where D: Send { x }
#[cfg(feature = "mqtt")] fn f299<D>(x: *const api::mqtt::Client<D>) -> *const (impl Unpin + ?Sized) where D: Unpin { x }
#[cfg(feature = "mqtt")] fn f300<D>(x: *const api::mqtt::Client<D>) -> *const (impl std::fmt::Debug + ?Sized) where D: api::train::Dataset { x }
#[cfg(feature = "mqtt")] fn f301<D>(x: *const api::mqtt::Client<D>) -> *const (impl std::ops::Deref<Target = api::wire::Client<'static, D>> + ?Sized) { x }
#[cfg(feature = "mqtt")] fn f302<T>(x: *const api::mqtt::Notice<T>) -> *const (impl Clone + ?Sized) where T: Clone { x }
#[cfg(feature = "mqtt")] fn f303<T>(x: *const api::mqtt::Notice<T>) -> *const (impl Send + ?Sized) where T: Send { x }
#[cfg(feature = "mqtt")] fn f304<T>(x: *const api::mqtt::Notice<T>) -> *const (impl Sync + ?Sized) where T: Sync { x }
#[cfg(feature = "mqtt")] fn f305<T>(x: *const api::mqtt::Notice<T>) -> *const (impl Unpin + ?Sized) where T: Unpin { x }
#[cfg(feature = "mqtt")] fn f306<T>(x: *const api::mqtt::Notice<T>) -> *const (impl std::fmt::Debug + ?Sized) where T: std::fmt::Debug { x }
#[cfg(feature = "candle")] fn f307(x: &api::candle::Accumulator) { let api::candle::Accumulator { .. } = x; }
#[cfg(feature = "candle")] fn f308(vars: &candle_nn::VarMap) -> api::Result<api::candle::Accumulator> { <api::candle::Accumulator>::new(vars) }
#[cfg(feature = "candle")] fn f309(x0: &api::candle::Accumulator, loss: &candle_core::Tensor, rows: usize) -> api::Result<()> { <api::candle::Accumulator>::add(x0, loss, rows) }
#[cfg(feature = "candle")] fn f310(x0: &api::candle::Accumulator, copy: &candle_nn::VarMap, gradients: &candle_core::backprop::GradStore, rows: usize) -> api::Result<()> { <api::candle::Accumulator>::add_from(x0, copy, gradients, rows) }
#[cfg(feature = "candle")] fn f311(x0: &api::candle::Accumulator) -> api::Result<candle_core::backprop::GradStore> { <api::candle::Accumulator>::take(x0) }
#[cfg(feature = "candle")] fn f312(x0: &api::candle::Accumulator, optimizer: &mut impl candle_nn::Optimizer) -> api::Result<()> { <api::candle::Accumulator>::step(x0, optimizer) }
#[cfg(feature = "candle")] fn f313(x: &api::candle::DataParallel) { let api::candle::DataParallel { .. } = x; }
#[cfg(feature = "candle")] fn f314(vars: &candle_nn::VarMap, loss: impl Fn(&[candle_core::Tensor]) -> candle_core::Result<candle_core::Tensor> + Send + Sync + 'static) -> api::Result<api::candle::DataParallel> { <api::candle::DataParallel>::new(vars, loss) }
#[cfg(feature = "candle")] fn f315(x0: api::candle::DataParallel, replicas: u32) -> api::candle::DataParallel { <api::candle::DataParallel>::replicas(x0, replicas) }
#[cfg(feature = "candle")] fn f316(x0: api::candle::DataParallel, threads: usize) -> api::candle::DataParallel { <api::candle::DataParallel>::threads(x0, threads) }
#[cfg(feature = "candle")] fn f317(x0: api::candle::DataParallel, deadline: std::time::Duration) -> api::candle::DataParallel { <api::candle::DataParallel>::deadline(x0, deadline) }
#[cfg(feature = "candle")] fn f318(x0: &mut api::candle::DataParallel, optimizer: &mut impl candle_nn::Optimizer, batch: &[&candle_core::Tensor]) -> api::Result<f32> { <api::candle::DataParallel>::step(x0, optimizer, batch) }
#[cfg(feature = "candle")] fn f319(x0: &mut api::candle::DataParallel, batch: &[&candle_core::Tensor]) -> api::Result<(candle_core::backprop::GradStore, f32)> { <api::candle::DataParallel>::gradients(x0, batch) }
#[cfg(feature = "candle")] fn f320(x: *const api::candle::Accumulator) -> *const (impl Clone + Send + Sync + Unpin + std::fmt::Debug + ?Sized) { x }
#[cfg(feature = "candle")] fn f321(x: *const api::candle::DataParallel) -> *const (impl Send + Sync + Unpin + std::fmt::Debug + ?Sized) { x }

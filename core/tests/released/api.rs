// Written by scripts/record-rust-api.py from the last release. Do not edit.
fn f1<This>(x: *const This) -> *const (impl AsRef<[<This as api::Buffer>::Element]> + AsMut<[<This as api::Buffer>::Element]>) where This: api::Buffer { x }
fn f2<This>(x: <This as api::Buffer>::Element) -> impl Sized where This: api::Buffer { x }
const fn f3<This>() -> bool where This: api::Buffer { <This as api::Buffer>::GROWS }
fn f4<This>(x0: &mut This, len: usize) -> bool where This: api::Buffer { <This as api::Buffer>::make_room(x0, len) }
const _: () = { struct Mine<Element>(Element); impl<Element> api::Buffer for Mine<Element> where Self: AsRef<[Element]> + AsMut<[Element]> { type Element = Element; } };
const _: () = { struct Mine<Element>(Element); impl<Element> api::Buffer for Mine<Element> where Self: AsRef<[Element]> + AsMut<[Element]> { type Element = Element; const GROWS: bool = panic!(); fn make_room(self: &mut Self, _: usize) -> bool { loop {} } } };
fn f7(x: &api::Code) { match x { api::Code::InvalidArgument => { } api::Code::FailedPrecondition => { } api::Code::ResourceExhausted => { } api::Code::Busy => { } api::Code::NotFinite => { } api::Code::Cancelled => { } api::Code::DeadlineExceeded => { } api::Code::Closed => { } api::Code::Internal => { } api::Code::Failed => { } api::Code::Panicked => { } _ => {} } }
const _: () = assert!(api::Code::InvalidArgument as i64 == 0);
const _: () = assert!(api::Code::FailedPrecondition as i64 == 1);
const _: () = assert!(api::Code::ResourceExhausted as i64 == 2);
const _: () = assert!(api::Code::Busy as i64 == 3);
const _: () = assert!(api::Code::NotFinite as i64 == 4);
const _: () = assert!(api::Code::Cancelled as i64 == 5);
const _: () = assert!(api::Code::DeadlineExceeded as i64 == 6);
const _: () = assert!(api::Code::Closed as i64 == 7);
const _: () = assert!(api::Code::Internal as i64 == 8);
const _: () = assert!(api::Code::Failed as i64 == 9);
const _: () = assert!(api::Code::Panicked as i64 == 10);
fn f19(x: &api::DType) { match x { api::DType::F32 => { } api::DType::I32 => { } api::DType::Bool => { } _ => {} } }
const _: () = assert!(api::DType::F32 as i64 == 0);
const _: () = assert!(api::DType::I32 as i64 == 1);
const _: () = assert!(api::DType::Bool as i64 == 2);
fn f23<'a, T>(x: &api::Data<'a, T>) { let api::Data { .. } = x; }
fn f24(x: &api::Error) { let api::Error { .. } = x; }
const fn f25(code: api::Code, message: &'static str) -> api::Error { <api::Error>::new(code, message) }
fn f26(x0: api::Error, device: u32, replica: Option<u32>) -> api::Error { <api::Error>::at(x0, device, replica) }
fn f27(x0: &api::Error) -> api::Code { <api::Error>::code(x0) }
fn f28(x0: &api::Error) -> Option<api::Origin> { <api::Error>::origin(x0) }
fn f29<'this>(x0: &'this api::Error) -> Option<&'this api::Shortfall> { <api::Error>::shortfall(x0) }
fn f30<'this>(x0: &'this api::Error) -> Option<&'this (dyn std::error::Error + Send + Sync + 'static)> { <api::Error>::cause(x0) }
fn f31<const N: usize, const SHORT: usize>(x: &api::Fixed<N, SHORT>) { let api::Fixed = x; }
fn f32<const N: usize>(x: api::Fixed<N>) -> api::Fixed<N, N> { x }
fn f33<This>(x: *const This) -> *const (impl Copy + std::fmt::Debug + Default + Send + Sync + 'static) where This: api::Float { x }
fn f34(x: &api::Instant) { let api::Instant { .. } = x; }
const fn f35() -> api::Instant { <api::Instant>::ZERO }
const fn f36(micros: u64) -> api::Instant { <api::Instant>::from_micros(micros) }
const fn f37(x0: api::Instant) -> u64 { <api::Instant>::to_micros(x0) }
const fn f38(x0: api::Instant, earlier: api::Instant) -> std::time::Duration { <api::Instant>::since(x0, earlier) }
fn f39(x: &api::Origin) { let api::Origin { device, replica, .. } = x; let _: *const u32 = device; let _: *const Option<u32> = replica; }
fn f40<T>(x: &api::Refused<T>) { let api::Refused { error, value } = x; let _: *const api::Error = error; let _: *const T = value; }
fn f41<T, E>(x: api::Result<T, E>) -> Result<T, E> { x }
fn f42<T>(x: api::Result<T>) -> api::Result<T, api::Error> { x }
fn f43(x: &api::Shape) { let api::Shape { .. } = x; }
const fn f44() -> usize { <api::Shape>::MAX_RANK }
const fn f45() -> usize { <api::Shape>::MAX_ELEMENTS }
const fn f46() -> usize { <api::Shape>::ANY }
const fn f47() -> api::Shape { <api::Shape>::SCALAR }
const fn f48<const RANK: usize>(dims: [usize; RANK]) -> api::Shape { <api::Shape>::new::<RANK>(dims) }
const fn f49(dims: &[usize]) -> Option<api::Shape> { <api::Shape>::from_slice(dims) }
const fn f50(x0: &api::Shape) -> usize { <api::Shape>::rank(x0) }
fn f51<'this>(x0: &'this api::Shape) -> impl std::iter::DoubleEndedIterator<Item = usize> + std::iter::ExactSizeIterator + 'this { <api::Shape>::dims(x0) }
fn f52(x0: &api::Shape, axis: usize) -> Option<usize> { <api::Shape>::dim(x0, axis) }
fn f53(x0: &api::Shape) -> Option<usize> { <api::Shape>::elements(x0) }
fn f54(x0: &api::Shape, other: &api::Shape) -> bool { <api::Shape>::admits(x0, other) }
fn f55(x0: &api::Shape) -> bool { <api::Shape>::is_known(x0) }
fn f56(x0: api::Shape, rows: usize) -> api::Shape { <api::Shape>::with_rows(x0, rows) }
fn f57(x: &api::Shortfall) { let api::Shortfall { had, needed, missing_count, .. } = x; let _: *const u32 = had; let _: *const u32 = needed; let _: *const u32 = missing_count; }
fn f58<'this>(x0: &'this api::Shortfall) -> &'this [u32] { <api::Shortfall>::missing(x0) }
fn f59(x: &api::Simd) { let api::Simd { .. } = x; }
fn f60() -> api::Simd { <api::Simd>::best() }
fn f61() -> impl Iterator<Item = api::Simd> { <api::Simd>::available() }
fn f62(x0: api::Simd) -> &'static str { <api::Simd>::name(x0) }
fn f63<This>(x: *const This) -> *const (impl std::fmt::Debug + 'static) where This: api::Tables { x }
fn f64<This>(x: <This as api::Tables>::Short) -> impl api::Tables where This: api::Tables { x }
fn f65(x: &api::TensorType) { let api::TensorType { dtype, shape } = x; let _: *const api::DType = dtype; let _: *const api::Shape = shape; }
fn f66(shape: impl Into<api::Shape>) -> api::TensorType { <api::TensorType>::f32(shape) }
fn f67(shape: impl Into<api::Shape>) -> api::TensorType { <api::TensorType>::i32(shape) }
fn f68(shape: impl Into<api::Shape>) -> api::TensorType { <api::TensorType>::bool(shape) }
fn f69(x0: api::TensorType, rows: usize) -> api::TensorType { <api::TensorType>::with_rows(x0, rows) }
fn f70(x0: &api::TensorType, other: &api::TensorType) -> bool { <api::TensorType>::admits(x0, other) }
fn f71<'a>(x: &api::View<'a>) { let api::View { .. } = x; }
fn f72<'a>(shape: impl Into<api::Shape>, data: &'a [f32]) -> api::Result<api::View<'a>> { <api::View<'a>>::f32(shape, data) }
fn f73<'a>(shape: impl Into<api::Shape>, data: &'a [i32]) -> api::Result<api::View<'a>> { <api::View<'a>>::i32(shape, data) }
fn f74<'a>(shape: impl Into<api::Shape>, data: &'a [i32]) -> api::Result<api::View<'a>> { <api::View<'a>>::bool(shape, data) }
fn f75<'a>(x0: &api::View<'a>) -> api::TensorType { <api::View<'a>>::ty(x0) }
fn f76<'a>(x0: &api::View<'a>) -> api::Result<&'a [f32]> { <api::View<'a>>::as_f32(x0) }
fn f77<'a>(x0: &api::View<'a>) -> api::Result<&'a [i32]> { <api::View<'a>>::as_i32(x0) }
fn f78<'a>(x: &api::ViewMut<'a>) { let api::ViewMut { .. } = x; }
fn f79<'a>(shape: impl Into<api::Shape>, data: &'a mut [f32]) -> api::Result<api::ViewMut<'a>> { <api::ViewMut<'a>>::f32(shape, data) }
fn f80<'a>(shape: impl Into<api::Shape>, data: &'a mut [i32]) -> api::Result<api::ViewMut<'a>> { <api::ViewMut<'a>>::i32(shape, data) }
fn f81<'a>(shape: impl Into<api::Shape>, data: &'a mut [i32]) -> api::Result<api::ViewMut<'a>> { <api::ViewMut<'a>>::bool(shape, data) }
fn f82<'a>(x0: &api::ViewMut<'a>) -> api::TensorType { <api::ViewMut<'a>>::ty(x0) }
fn f83<'a, 'this>(x0: &'this mut api::ViewMut<'a>) -> api::Result<&'this mut [f32]> { <api::ViewMut<'a>>::as_f32(x0) }
fn f84<'a, 'this>(x0: &'this mut api::ViewMut<'a>) -> api::Result<&'this mut [i32]> { <api::ViewMut<'a>>::as_i32(x0) }
fn f85<K, S>(x: &api::accumulator::Accumulator<K, S>) where S: api::Tables { let api::accumulator::Accumulator { .. } = x; }
fn f86<'a, K, S>(x0: &mut api::accumulator::Accumulator<K, S>, gradient: impl Into<<K as api::accumulator::Sum>::Gradient<'a>>, contribution: api::accumulator::Contribution) -> api::Result<api::accumulator::Applied> where K: api::accumulator::Sum, S: api::Tables { <api::accumulator::Accumulator<K, S>>::apply(x0, gradient, contribution) }
fn f87<K, S>(x0: &mut api::accumulator::Accumulator<K, S>, batch: &[(<K as api::accumulator::Sum>::Gradient<'_>, api::accumulator::Contribution)], outcome: impl FnMut(api::Result<api::accumulator::Applied>)) where K: api::accumulator::Sum, S: api::Tables { <api::accumulator::Accumulator<K, S>>::apply_all(x0, batch, outcome) }
fn f88<K, S>(x0: &mut api::accumulator::Accumulator<K, S>, take: api::accumulator::Take<K>) -> api::Result<api::accumulator::Ticket, api::Refused<Option<K>>> where K: api::accumulator::Sum, S: api::Tables { <api::accumulator::Accumulator<K, S>>::take(x0, take) }
fn f89<K, S>(x0: &mut api::accumulator::Accumulator<K, S>, ticket: api::accumulator::Ticket) where K: api::accumulator::Sum, S: api::Tables { <api::accumulator::Accumulator<K, S>>::cancel(x0, ticket) }
fn f90<K, S>(x0: &mut api::accumulator::Accumulator<K, S>, x1: api::accumulator::Ticket) where K: api::accumulator::Sum, S: api::Tables { <api::accumulator::Accumulator<K, S>>::abandon(x0, x1) }
fn f91<K, S>(x0: &mut api::accumulator::Accumulator<K, S>) -> Option<api::accumulator::Ticket> where K: api::accumulator::Sum, S: api::Tables { <api::accumulator::Accumulator<K, S>>::poll_settled(x0) }
fn f92<K, S>(x0: &mut api::accumulator::Accumulator<K, S>, round: api::accumulator::Round<K>) where K: api::accumulator::Sum, S: api::Tables { <api::accumulator::Accumulator<K, S>>::give_back(x0, round) }
fn f93<K, S>(x0: &api::accumulator::Accumulator<K, S>) -> Option<api::Instant> where K: api::accumulator::Sum, S: api::Tables { <api::accumulator::Accumulator<K, S>>::poll_at(x0) }
fn f94<K, S>(x0: &mut api::accumulator::Accumulator<K, S>, now: api::Instant) where K: api::accumulator::Sum, S: api::Tables { <api::accumulator::Accumulator<K, S>>::handle_timeout(x0, now) }
fn f95<K, S>(x0: &mut api::accumulator::Accumulator<K, S>, error: api::Error) where K: api::accumulator::Sum, S: api::Tables { <api::accumulator::Accumulator<K, S>>::close(x0, error) }
fn f96<K, S>(x0: &mut api::accumulator::Accumulator<K, S>, ticket: api::accumulator::Ticket) -> std::task::Poll<api::accumulator::Taken<K>> where K: api::accumulator::Sum, S: api::Tables { <api::accumulator::Accumulator<K, S>>::poll_take(x0, ticket) }
const fn f97<K>(sum: K) -> api::accumulator::Accumulator<K> { <api::accumulator::Accumulator<K>>::new(sum) }
const fn f98<K, const N: usize>(sum: K) -> api::accumulator::Accumulator<K, api::Fixed<N>> { <api::accumulator::Accumulator<K, api::Fixed<N>>>::fixed(sum) }
const fn f99<K, S>(x0: api::accumulator::Accumulator<K, S>, reduction: api::accumulator::Reduction) -> api::accumulator::Accumulator<K, S> where S: api::Tables { <api::accumulator::Accumulator<K, S>>::reduction(x0, reduction) }
const fn f100<K, S>(x0: api::accumulator::Accumulator<K, S>, on: bool) -> api::accumulator::Accumulator<K, S> where S: api::Tables { <api::accumulator::Accumulator<K, S>>::guards(x0, on) }
const fn f101<K, S>(x0: api::accumulator::Accumulator<K, S>, count: u32) -> api::accumulator::Accumulator<K, S> where S: api::Tables { <api::accumulator::Accumulator<K, S>>::expecting(x0, count) }
fn f102<K, S>(x0: &api::accumulator::Accumulator<K, S>) -> api::accumulator::State where S: api::Tables { <api::accumulator::Accumulator<K, S>>::state(x0) }
fn f103<K, S>(x0: &api::accumulator::Accumulator<K, S>) -> i64 where S: api::Tables { <api::accumulator::Accumulator<K, S>>::step(x0) }
fn f104<K, S>(x0: &mut api::accumulator::Accumulator<K, S>, step: i64) where S: api::Tables { <api::accumulator::Accumulator<K, S>>::set_step(x0, step) }
fn f105<K, S>(x0: &api::accumulator::Accumulator<K, S>) -> u32 where S: api::Tables { <api::accumulator::Accumulator<K, S>>::count(x0) }
fn f106<K, S>(x0: &api::accumulator::Accumulator<K, S>) -> usize where S: api::Tables { <api::accumulator::Accumulator<K, S>>::takes_waiting(x0) }
fn f107<'this, K, S>(x0: &'this api::accumulator::Accumulator<K, S>) -> impl Iterator<Item = u32> + 'this where S: api::Tables { <api::accumulator::Accumulator<K, S>>::missing(x0) }
fn f108<K, S>(x0: &api::accumulator::Accumulator<K, S>) -> api::accumulator::Counters where S: api::Tables { <api::accumulator::Accumulator<K, S>>::counters(x0) }
fn f109<K>(x: api::accumulator::Accumulator<K>) -> api::accumulator::Accumulator<K, api::Fixed<4>> { x }
fn f110(x: &api::accumulator::Applied) { match x { api::accumulator::Applied::Accepted => { } api::accumulator::Applied::Stale { current } => { let _: *const i64 = current; } api::accumulator::Applied::Duplicate => { } } }
fn f111(x: &api::accumulator::Contribution) { let api::accumulator::Contribution { .. } = x; }
const fn f112(step: i64) -> api::accumulator::Contribution { <api::accumulator::Contribution>::at(step) }
const fn f113(x0: api::accumulator::Contribution, weight: f64) -> api::accumulator::Contribution { <api::accumulator::Contribution>::weight(x0, weight) }
const fn f114(x0: api::accumulator::Contribution, sender: u32) -> api::accumulator::Contribution { <api::accumulator::Contribution>::sender(x0, sender) }
fn f115(x: &api::accumulator::Counters) { let api::accumulator::Counters { accepted, stale, duplicate, refused, .. } = x; let _: *const u64 = accepted; let _: *const u64 = stale; let _: *const u64 = duplicate; let _: *const u64 = refused; }
fn f116<B>(x: &api::accumulator::Dense<B>) { let api::accumulator::Dense { .. } = x; }
const fn f117<B>(shape: api::Shape, buffer: B) -> api::accumulator::Dense<B> { <api::accumulator::Dense<B>>::new(shape, buffer) }
const fn f118<B>(buffer: B) -> api::accumulator::Dense<B> { <api::accumulator::Dense<B>>::any_shape(buffer) }
fn f119<B>(x0: &api::accumulator::Dense<B>) -> Option<api::Shape> { <api::accumulator::Dense<B>>::shape(x0) }
fn f120<B>(x0: api::accumulator::Dense<B>) -> B { <api::accumulator::Dense<B>>::into_buffer(x0) }
fn f121<'this, T, B>(x0: &'this api::accumulator::Dense<B>) -> &'this [T] where T: api::Float, B: api::Buffer<Element = T> { <api::accumulator::Dense<B>>::values(x0) }
fn f122<'a, T>(x: &api::accumulator::Gradient<'a, T>) { let api::accumulator::Gradient { .. } = x; }
fn f123<'a, T>(shape: impl Into<api::Shape>, values: impl Into<api::accumulator::Values<'a, T>>) -> api::accumulator::Gradient<'a, T> where T: api::Float { <api::accumulator::Gradient<'a, T>>::shaped(shape, values) }
fn f124<L>(x: &api::accumulator::Named<L>) { let api::accumulator::Named { .. } = x; }
const fn f125<L>(tensors: L) -> api::accumulator::Named<L> { <api::accumulator::Named<L>>::new(tensors) }
fn f126<L>(x0: api::accumulator::Named<L>) -> L { <api::accumulator::Named<L>>::into_list(x0) }
// See main.rs for get, which needs the bound of L.
// See main.rs for iter, which needs the bound of L.
fn f129<'a, G>(x: &api::accumulator::NamedGradient<'a, G>) { let api::accumulator::NamedGradient { .. } = x; }
fn f130(x: &api::accumulator::Reduction) { match x { api::accumulator::Reduction::Mean => { } api::accumulator::Reduction::Sum => { } _ => {} } }
const _: () = assert!(api::accumulator::Reduction::Mean as i64 == 0);
const _: () = assert!(api::accumulator::Reduction::Sum as i64 == 1);
fn f133<K>(x: &api::accumulator::Round<K>) { let api::accumulator::Round { .. } = x; }
fn f134<K>(x0: &api::accumulator::Round<K>) -> i64 { <api::accumulator::Round<K>>::step(x0) }
fn f135<K>(x0: &api::accumulator::Round<K>) -> u32 { <api::accumulator::Round<K>>::count(x0) }
fn f136<K>(x0: &api::accumulator::Round<K>) -> f64 { <api::accumulator::Round<K>>::weight(x0) }
fn f137<K>(x0: api::accumulator::Round<K>) -> K { <api::accumulator::Round<K>>::into_sum(x0) }
fn f138(x: &api::accumulator::Row) { let api::accumulator::Row { .. } = x; }
const fn f139() -> api::accumulator::Row { <api::accumulator::Row>::EMPTY }
fn f140<B, R>(x: &api::accumulator::Sparse<B, R>) { let api::accumulator::Sparse { .. } = x; }
const fn f141<B, R>(shape: api::Shape, values: B, rows: R) -> api::accumulator::Sparse<B, R> { <api::accumulator::Sparse<B, R>>::new(shape, values, rows) }
const fn f142<B, R>(values: B, rows: R) -> api::accumulator::Sparse<B, R> { <api::accumulator::Sparse<B, R>>::any_shape(values, rows) }
const fn f143<B, R>(x0: api::accumulator::Sparse<B, R>) -> api::accumulator::Sparse<B, R> { <api::accumulator::Sparse<B, R>>::whole_round_mean(x0) }
fn f144<B, R>(x0: &api::accumulator::Sparse<B, R>) -> Option<api::Shape> { <api::accumulator::Sparse<B, R>>::shape(x0) }
fn f145<B, R>(x0: &api::accumulator::Sparse<B, R>) -> Option<api::Shape> { <api::accumulator::Sparse<B, R>>::dense_shape(x0) }
fn f146<B, R>(x0: api::accumulator::Sparse<B, R>) -> (B, R) { <api::accumulator::Sparse<B, R>>::into_buffers(x0) }
fn f147<'this, T, B, R>(x0: &'this api::accumulator::Sparse<B, R>) -> impl std::iter::ExactSizeIterator<Item = i64> + 'this where T: api::Float, B: api::Buffer<Element = T>, R: api::Buffer<Element = api::accumulator::Row> { <api::accumulator::Sparse<B, R>>::indices(x0) }
fn f148<'this, T, B, R>(x0: &'this api::accumulator::Sparse<B, R>) -> &'this [T] where T: api::Float, B: api::Buffer<Element = T>, R: api::Buffer<Element = api::accumulator::Row> { <api::accumulator::Sparse<B, R>>::values(x0) }
fn f149<'a, T>(x: &api::accumulator::SparseGradient<'a, T>) { let api::accumulator::SparseGradient { .. } = x; }
fn f150<'a, T>(indices: &'a [i64], values: impl Into<api::accumulator::Values<'a, T>>) -> api::accumulator::SparseGradient<'a, T> where T: api::Float { <api::accumulator::SparseGradient<'a, T>>::new(indices, values) }
fn f151<'a, T>(indices: &'a [i32], values: impl Into<api::accumulator::Values<'a, T>>) -> api::accumulator::SparseGradient<'a, T> where T: api::Float { <api::accumulator::SparseGradient<'a, T>>::from_i32(indices, values) }
fn f152<'a, T>(x0: api::accumulator::SparseGradient<'a, T>, shape: impl Into<api::Shape>) -> api::accumulator::SparseGradient<'a, T> where T: api::Float { <api::accumulator::SparseGradient<'a, T>>::shaped(x0, shape) }
fn f153<'a, T>(x0: api::accumulator::SparseGradient<'a, T>, dense_shape: impl Into<api::Shape>) -> api::accumulator::SparseGradient<'a, T> where T: api::Float { <api::accumulator::SparseGradient<'a, T>>::within(x0, dense_shape) }
fn f154(x: &api::accumulator::State) { match x { api::accumulator::State::Open => { } api::accumulator::State::Adding => { } api::accumulator::State::Lent => { } api::accumulator::State::Closed => { } _ => {} } }
const _: () = assert!(api::accumulator::State::Open as i64 == 0);
const _: () = assert!(api::accumulator::State::Adding as i64 == 1);
const _: () = assert!(api::accumulator::State::Lent as i64 == 2);
const _: () = assert!(api::accumulator::State::Closed as i64 == 3);
fn f159<This>(x: *const This) -> *const (impl api::accumulator::Sum) where This: api::accumulator::Sum { x }
fn f160<'a, This>(x: <This as api::accumulator::Sum>::Gradient<'a>) -> impl Copy + 'a where This: api::accumulator::Sum { x }
fn f161<K>(x: &api::accumulator::Take<K>) { let api::accumulator::Take { .. } = x; }
const fn f162<K>(count: u32) -> api::accumulator::Take<K> { <api::accumulator::Take<K>>::in_place(count) }
const fn f163<K>(count: u32, spare: K) -> api::accumulator::Take<K> { <api::accumulator::Take<K>>::swapping(count, spare) }
const fn f164<K>(x0: api::accumulator::Take<K>, deadline: api::Instant) -> api::accumulator::Take<K> { <api::accumulator::Take<K>>::until(x0, deadline) }
const fn f165<K>(x0: api::accumulator::Take<K>, cancelled: bool) -> api::accumulator::Take<K> { <api::accumulator::Take<K>>::cancelled(x0, cancelled) }
fn f166<K>(x: api::accumulator::Taken<K>) -> Result<api::accumulator::Round<K>, api::Refused<Option<K>>> { x }
fn f167(x: &api::accumulator::Ticket) { let api::accumulator::Ticket { .. } = x; }
fn f168<'a, T>(x: &api::accumulator::Values<'a, T>) { let api::accumulator::Values { .. } = x; }
fn f169<'a>(values: &'a [api::f16]) -> api::accumulator::Values<'a, f32> { <api::accumulator::Values<'a, f32>>::f16(values) }
fn f170<'a>(values: &'a [api::bf16]) -> api::accumulator::Values<'a, f32> { <api::accumulator::Values<'a, f32>>::bf16(values) }
use api::bf16 as _;
use api::f16 as _;
fn f173(x: &api::handle::Address) { let api::handle::Address { context, view, worker, key } = x; let _: *const u64 = context; let _: *const u64 = view; let _: *const u32 = worker; let _: *const api::handle::Key = key; }
fn f174(x: &api::handle::Declaration) { let api::handle::Declaration { .. } = x; }
const fn f175() -> api::handle::Declaration { <api::handle::Declaration>::new() }
const fn f176(x0: api::handle::Declaration, ty: api::TensorType) -> api::handle::Declaration { <api::handle::Declaration>::of(x0, ty) }
const fn f177(x0: api::handle::Declaration, device: u32) -> api::handle::Declaration { <api::handle::Declaration>::on(x0, device) }
const fn f178(x0: api::handle::Declaration, worker: u32, key: api::handle::Key) -> api::handle::Declaration { <api::handle::Declaration>::owning(x0, worker, key) }
const fn f179(x0: api::handle::Declaration, worker: u32, key: api::handle::Key) -> api::handle::Declaration { <api::handle::Declaration>::borrowing(x0, worker, key) }
fn f180(x: &api::handle::Handle) { let api::handle::Handle { .. } = x; }
const fn f181() -> api::handle::Handle { <api::handle::Handle>::NONE }
fn f182<V, S>(x: &api::handle::Handles<V, S>) where S: api::Tables { let api::handle::Handles { .. } = x; }
fn f183<V, S>(x0: &mut api::handle::Handles<V, S>, handle: api::handle::Handle) -> api::Result<()> where S: api::Tables { <api::handle::Handles<V, S>>::retain(x0, handle) }
fn f184<V, S>(x0: &mut api::handle::Handles<V, S>, handle: api::handle::Handle) -> api::Result<()> where S: api::Tables { <api::handle::Handles<V, S>>::release(x0, handle) }
fn f185<V, S>(x0: &mut api::handle::Handles<V, S>, handle: api::handle::Handle) where S: api::Tables { <api::handle::Handles<V, S>>::delete(x0, handle) }
fn f186<V, S>(x0: &api::handle::Handles<V, S>, handle: api::handle::Handle) -> std::task::Poll<api::Result<api::TensorType>> where S: api::Tables { <api::handle::Handles<V, S>>::poll(x0, handle) }
fn f187<V, S>(x0: &api::handle::Handles<V, S>, handles: &[api::handle::Handle]) -> std::task::Poll<api::Result<()>> where S: api::Tables { <api::handle::Handles<V, S>>::poll_all(x0, handles) }
fn f188<V, S>(x0: &api::handle::Handles<V, S>, handle: api::handle::Handle) -> std::task::Poll<api::Result<api::Shape>> where S: api::Tables { <api::handle::Handles<V, S>>::poll_shape(x0, handle) }
fn f189<V, S>(x0: &api::handle::Handles<V, S>, handle: api::handle::Handle) -> std::task::Poll<api::Result<usize>> where S: api::Tables { <api::handle::Handles<V, S>>::poll_rank(x0, handle) }
fn f190<V, S>(x0: &api::handle::Handles<V, S>, handle: api::handle::Handle, axis: usize) -> std::task::Poll<api::Result<usize>> where S: api::Tables { <api::handle::Handles<V, S>>::poll_dim(x0, handle, axis) }
fn f191<'this, V, S>(x0: &'this api::handle::Handles<V, S>, handle: api::handle::Handle) -> api::Result<&'this V> where S: api::Tables { <api::handle::Handles<V, S>>::value(x0, handle) }
fn f192<V, S>(x0: &mut api::handle::Handles<V, S>, handle: api::handle::Handle, worker: u32, ty: api::TensorType, value: V) -> api::Result<(), api::Refused<V>> where S: api::Tables { <api::handle::Handles<V, S>>::set_on(x0, handle, worker, ty, value) }
fn f193<V, S>(x0: &api::handle::Handles<V, S>, handle: api::handle::Handle) -> api::Result<api::handle::Address> where S: api::Tables { <api::handle::Handles<V, S>>::address(x0, handle) }
fn f194<V, S>(x0: &api::handle::Handles<V, S>, handle: api::handle::Handle) -> std::task::Poll<api::Result<api::handle::Address>> where S: api::Tables { <api::handle::Handles<V, S>>::poll_address(x0, handle) }
fn f195<V, S>(x0: &api::handle::Handles<V, S>) -> u64 where S: api::Tables { <api::handle::Handles<V, S>>::context(x0) }
fn f196<V, S>(x0: &api::handle::Handles<V, S>) -> u64 where S: api::Tables { <api::handle::Handles<V, S>>::view(x0) }
fn f197<V, S>(x0: &mut api::handle::Handles<V, S>, context: u64) where S: api::Tables { <api::handle::Handles<V, S>>::enter_context(x0, context) }
fn f198<V, S>(x0: &mut api::handle::Handles<V, S>, is_member: impl Fn(u32) -> bool) where S: api::Tables { <api::handle::Handles<V, S>>::update_view(x0, is_member) }
fn f199<V, S>(x0: &mut api::handle::Handles<V, S>) where S: api::Tables { <api::handle::Handles<V, S>>::fail_link(x0) }
fn f200<V, S>(x0: &mut api::handle::Handles<V, S>) where S: api::Tables { <api::handle::Handles<V, S>>::shut_down_link(x0) }
fn f201<V, S>(x0: &mut api::handle::Handles<V, S>, now: api::Instant, resend_after: std::time::Duration) -> Option<api::handle::Address> where S: api::Tables { <api::handle::Handles<V, S>>::poll_release(x0, now, resend_after) }
fn f202<V, S>(x0: &api::handle::Handles<V, S>) -> Option<api::Instant> where S: api::Tables { <api::handle::Handles<V, S>>::poll_at(x0) }
fn f203<V, S>(x0: &mut api::handle::Handles<V, S>, release: api::handle::Address) where S: api::Tables { <api::handle::Handles<V, S>>::acknowledge(x0, release) }
const fn f204<V>() -> api::handle::Handles<V> { <api::handle::Handles<V>>::new() }
const fn f205<V, const N: usize>() -> api::handle::Handles<V, api::Fixed<N>> { <api::handle::Handles<V, api::Fixed<N>>>::fixed() }
fn f206<V, S>(x0: &mut api::handle::Handles<V, S>, declared: api::handle::Declaration) -> api::Result<api::handle::Handle> where S: api::Tables { <api::handle::Handles<V, S>>::create(x0, declared) }
fn f207<V, S>(x0: &mut api::handle::Handles<V, S>, handle: api::handle::Handle, ty: api::TensorType, value: V) -> api::Result<(), api::Refused<V>> where S: api::Tables { <api::handle::Handles<V, S>>::set(x0, handle, ty, value) }
fn f208<V, S>(x0: &mut api::handle::Handles<V, S>, handle: api::handle::Handle, error: api::Error) where S: api::Tables { <api::handle::Handles<V, S>>::poison(x0, handle, error) }
fn f209<V, S>(x0: &mut api::handle::Handles<V, S>) -> Option<api::handle::Handle> where S: api::Tables { <api::handle::Handles<V, S>>::poll_settled(x0) }
fn f210<V, S>(x0: &api::handle::Handles<V, S>) -> usize where S: api::Tables { <api::handle::Handles<V, S>>::live(x0) }
fn f211<V>(x: api::handle::Handles<V>) -> api::handle::Handles<V, api::Fixed<8>> { x }
fn f212(x: &api::handle::Key) { let api::handle::Key { op, output } = x; let _: *const u64 = op; let _: *const u32 = output; }
fn f213<V, S>(x: &api::handle::Store<V, S>) where S: api::Tables { let api::handle::Store { .. } = x; }
const fn f214<V, const N: usize>(context: u64) -> api::handle::Store<V, api::Fixed<N>> { <api::handle::Store<V, api::Fixed<N>>>::fixed(context) }
fn f215<V, S>(x0: &mut api::handle::Store<V, S>, key: api::handle::Key, value: V) -> api::Result<(), api::Refused<V>> where S: api::Tables { <api::handle::Store<V, S>>::register(x0, key, value) }
fn f216<'this, V, S>(x0: &'this api::handle::Store<V, S>, address: api::handle::Address) -> api::Result<&'this V> where S: api::Tables { <api::handle::Store<V, S>>::fetch(x0, address) }
fn f217<V, S>(x0: &mut api::handle::Store<V, S>, address: api::handle::Address) -> api::Result<()> where S: api::Tables { <api::handle::Store<V, S>>::release(x0, address) }
fn f218<V, S>(x0: &api::handle::Store<V, S>) -> usize where S: api::Tables { <api::handle::Store<V, S>>::live(x0) }
fn f219<V>(x: api::handle::Store<V>) -> api::handle::Store<V, api::Fixed<8>> { x }
fn f220<'a>(x: &api::launch::Assignment<'a>) { let api::launch::Assignment { .. } = x; }
const fn f221<'a>() -> u32 { <api::launch::Assignment<'a>>::MAX_PARTS }
const fn f222<'a>(replicas: u32, partitions: u32) -> api::launch::Assignment<'a> { <api::launch::Assignment<'a>>::new(replicas, partitions) }
const fn f223<'a>(x0: api::launch::Assignment<'a>, devices: u32) -> api::launch::Assignment<'a> { <api::launch::Assignment<'a>>::over(x0, devices) }
const fn f224<'a>(x0: api::launch::Assignment<'a>, devices: &'a [u32]) -> api::launch::Assignment<'a> { <api::launch::Assignment<'a>>::on(x0, devices) }
fn f225<'a>(x0: api::launch::Assignment<'a>) -> api::Result<impl Iterator<Item = api::launch::Placement> + Clone> { <api::launch::Assignment<'a>>::placements(x0) }
fn f226(x: &api::launch::Capacity) { let api::launch::Capacity { handles, tasks, operands, .. } = x; let _: *const usize = handles; let _: *const usize = tasks; let _: *const usize = operands; }
const fn f227(handles: usize, tasks: usize, operands: usize) -> api::launch::Capacity { <api::launch::Capacity>::new(handles, tasks, operands) }
fn f228(x: &api::launch::Context) { let api::launch::Context { run, step, replica, partition, device, seed, .. } = x; let _: *const api::launch::RunId = run; let _: *const i64 = step; let _: *const u32 = replica; let _: *const u32 = partition; let _: *const u32 = device; let _: *const u64 = seed; }
fn f229<This>(x0: &This, signature: &api::launch::Signature<'_>) -> api::Result<usize> where This: api::launch::Executable + ?Sized { <This as api::launch::Executable>::arena_len(x0, signature) }
fn f230<This>(x0: &This, index: usize) -> Option<(u32, api::TensorType)> where This: api::launch::Executable + ?Sized { <This as api::launch::Executable>::consumer(x0, index) }
fn f231<This>(x0: &This, index: usize) -> Option<api::launch::Trainable> where This: api::launch::Executable + ?Sized { <This as api::launch::Executable>::trainable(x0, index) }
fn f232<This>(x0: &mut This) where This: api::launch::Executable + ?Sized { <This as api::launch::Executable>::start(x0) }
fn f233<This>(x0: &mut This, frame: &mut api::launch::Frame<'_, '_>, budget: usize) -> api::Result<api::launch::Status> where This: api::launch::Executable + ?Sized { <This as api::launch::Executable>::poll(x0, frame, budget) }
fn f234<This>(x0: &mut This, frame: &mut api::launch::Frame<'_, '_>) -> api::Result<()> where This: api::launch::Executable + ?Sized { <This as api::launch::Executable>::run(x0, frame) }
fn f235(_: &dyn api::launch::Executable) {  }
const _: () = { struct Mine(); impl api::launch::Executable for Mine { fn poll(self: &mut Self, _: &mut api::launch::Frame<'_, '_>, _: usize) -> api::Result<api::launch::Status> { loop {} } } };
const _: () = { struct Mine(); impl api::launch::Executable for Mine { fn arena_len(self: &Self, _: &api::launch::Signature<'_>) -> api::Result<usize> { loop {} } fn consumer(self: &Self, _: usize) -> Option<(u32, api::TensorType)> { loop {} } fn trainable(self: &Self, _: usize) -> Option<api::launch::Trainable> { loop {} } fn start(self: &mut Self) { loop {} } fn poll(self: &mut Self, _: &mut api::launch::Frame<'_, '_>, _: usize) -> api::Result<api::launch::Status> { loop {} } fn run(self: &mut Self, _: &mut api::launch::Frame<'_, '_>) -> api::Result<()> { loop {} } } };
fn f238(x: &api::launch::Form) { match x { api::launch::Form::Dense => { } api::launch::Form::Optional => { } api::launch::Form::Rows { width, lookups } => { let _: *const usize = width; let _: *const usize = lookups; } _ => {} } }
const fn f239() -> usize { <api::launch::Form>::MAX_TABLES }
fn f240<'a, 't>(x: &api::launch::Frame<'a, 't>) { let api::launch::Frame { context, arguments, outputs, arena, outfeed, simd, .. } = x; let _: *const api::launch::Context = context; let _: *const &'a [api::View<'t>] = arguments; let _: *const &'a mut [api::ViewMut<'t>] = outputs; let _: *const &'a mut [f32] = arena; let _: *const Option<&'a mut dyn api::outfeed::Sink> = outfeed; let _: *const api::Simd = simd; }
fn f241<'a, 't>(arguments: &'a [api::View<'t>], outputs: &'a mut [api::ViewMut<'t>], arena: &'a mut [f32]) -> api::launch::Frame<'a, 't> { <api::launch::Frame<'a, 't>>::new(arguments, outputs, arena) }
fn f242<'a, 't>(x0: &mut api::launch::Frame<'a, 't>, consumer: u32, arrays: &[api::View<'_>]) -> api::Result<api::outfeed::Sent> { <api::launch::Frame<'a, 't>>::send(x0, consumer, arrays) }
fn f243<'a, X>(x: &api::launch::Launch<'a, X>) { let api::launch::Launch { .. } = x; }
const fn f244<'a, X>(executable: X, signature: api::launch::Signature<'a>, assignment: api::launch::Assignment<'a>) -> api::launch::Launch<'a, X> { <api::launch::Launch<'a, X>>::new(executable, signature, assignment) }
const fn f245<'a, X>(x0: api::launch::Launch<'a, X>, positions: &'a [usize]) -> api::launch::Launch<'a, X> { <api::launch::Launch<'a, X>>::donating(x0, positions) }
const fn f246<'a, X>(x0: api::launch::Launch<'a, X>, seed: u64, step: i64) -> api::launch::Launch<'a, X> { <api::launch::Launch<'a, X>>::seeded(x0, seed, step) }
const fn f247<'a, X>(x0: api::launch::Launch<'a, X>, deadline: api::Instant) -> api::launch::Launch<'a, X> { <api::launch::Launch<'a, X>>::until(x0, deadline) }
const fn f248<'a, X>(x0: &api::launch::Launch<'a, X>) -> api::launch::Signature<'a> { <api::launch::Launch<'a, X>>::signature(x0) }
fn f249<V, X, S>(x: &api::launch::Launcher<V, X, S>) where S: api::Tables { let api::launch::Launcher { .. } = x; }
fn f250<'h, V, X, S, A>(x0: &mut api::launch::Launcher<V, X, S>, launch: &api::launch::Launch<'_, X>, arguments: impl std::iter::IntoIterator<Item = &'h A, IntoIter: Clone>, outputs: &mut [api::handle::Handle]) -> api::Result<api::launch::RunId> where X: Clone, S: api::Tables, A: AsRef<[api::handle::Handle]> + ?Sized + 'h { <api::launch::Launcher<V, X, S>>::launch::<A>(x0, launch, arguments, outputs) }
fn f251<V, X, S>(x0: &mut api::launch::Launcher<V, X, S>, device: u32) -> Option<(api::launch::Context, X)> where X: Clone, S: api::Tables { <api::launch::Launcher<V, X, S>>::poll_task(x0, device) }
fn f252<'this, V, X, S>(x0: &'this api::launch::Launcher<V, X, S>, context: &api::launch::Context) -> impl Iterator<Item = api::Result<(api::TensorType, &'this V)>> where S: api::Tables { <api::launch::Launcher<V, X, S>>::arguments(x0, context) }
fn f253<V, X, S>(x0: &api::launch::Launcher<V, X, S>, context: &api::launch::Context) -> impl Iterator<Item = api::TensorType> where S: api::Tables { <api::launch::Launcher<V, X, S>>::output_types(x0, context) }
fn f254<V, X, S>(x0: &api::launch::Launcher<V, X, S>, run: api::launch::RunId) -> bool where S: api::Tables { <api::launch::Launcher<V, X, S>>::has_finished(x0, run) }
fn f255<V, X, S>(x0: &mut api::launch::Launcher<V, X, S>, context: &api::launch::Context, position: usize) -> Option<V> where S: api::Tables { <api::launch::Launcher<V, X, S>>::take_donated(x0, context, position) }
fn f256<V, X, S>(x0: &mut api::launch::Launcher<V, X, S>, context: &api::launch::Context, outcome: api::Result<impl std::iter::IntoIterator<Item = (api::TensorType, V)>>) where S: api::Tables { <api::launch::Launcher<V, X, S>>::complete(x0, context, outcome) }
fn f257<V, X, S>(x0: &api::launch::Launcher<V, X, S>) -> Option<api::Instant> where S: api::Tables { <api::launch::Launcher<V, X, S>>::poll_at(x0) }
fn f258<V, X, S>(x0: &mut api::launch::Launcher<V, X, S>, now: api::Instant) where S: api::Tables { <api::launch::Launcher<V, X, S>>::handle_timeout(x0, now) }
fn f259<V, X, S>(x0: &mut api::launch::Launcher<V, X, S>, error: api::Error) where S: api::Tables { <api::launch::Launcher<V, X, S>>::close(x0, error) }
fn f260<V, X, S>(x0: &mut api::launch::Launcher<V, X, S>) where S: api::Tables { <api::launch::Launcher<V, X, S>>::propagate(x0) }
const fn f261<V, X, const N: usize>(local: std::ops::Range<u32>) -> api::launch::Launcher<V, X, api::Fixed<N>> { <api::launch::Launcher<V, X, api::Fixed<N>>>::fixed(local) }
const fn f262<V, X, S>(x0: api::launch::Launcher<V, X, S>, limit: u32) -> api::launch::Launcher<V, X, S> where S: api::Tables { <api::launch::Launcher<V, X, S>>::in_flight_limit(x0, limit) }
fn f263<V, X, S>(x0: &api::launch::Launcher<V, X, S>) -> std::ops::Range<u32> where S: api::Tables { <api::launch::Launcher<V, X, S>>::devices(x0) }
fn f264<'this, V, X, S>(x0: &'this api::launch::Launcher<V, X, S>) -> &'this api::handle::Handles<V, S> where S: api::Tables { <api::launch::Launcher<V, X, S>>::handles(x0) }
fn f265<'this, V, X, S>(x0: &'this mut api::launch::Launcher<V, X, S>) -> &'this mut api::handle::Handles<V, S> where S: api::Tables { <api::launch::Launcher<V, X, S>>::handles_mut(x0) }
fn f266<V, X, S>(x0: &api::launch::Launcher<V, X, S>) -> api::launch::RunId where S: api::Tables { <api::launch::Launcher<V, X, S>>::last_run(x0) }
fn f267<V, X>(x: api::launch::Launcher<V, X>) -> api::launch::Launcher<V, X, api::Fixed<16>> { x }
fn f268(x: &api::launch::Placement) { let api::launch::Placement { replica, partition, device, .. } = x; let _: *const u32 = replica; let _: *const u32 = partition; let _: *const u32 = device; }
fn f269(x: &api::launch::RunId) { let api::launch::RunId(_0) = x; let _: *const u64 = _0; }
fn f270<'a>(x: &api::launch::Signature<'a>) { let api::launch::Signature { arguments, outputs } = x; let _: *const &'a [api::TensorType] = arguments; let _: *const &'a [api::TensorType] = outputs; }
fn f271(x: &api::launch::Status) { match x { api::launch::Status::Done => { } api::launch::Status::Yielded => { } api::launch::Status::Stalled => { } } }
const _: () = assert!(api::launch::Status::Done as i64 == 0);
const _: () = assert!(api::launch::Status::Yielded as i64 == 1);
const _: () = assert!(api::launch::Status::Stalled as i64 == 2);
fn f275(x: &api::launch::Trainable) { let api::launch::Trainable { weights, form } = x; let _: *const std::ops::Range<usize> = weights; let _: *const api::launch::Form = form; }
fn f276(x: &api::outfeed::Barrier) { let api::outfeed::Barrier { .. } = x; }
fn f277(x: &api::outfeed::Counters) { let api::outfeed::Counters { queued, delivered, dropped, .. } = x; let _: *const u64 = queued; let _: *const u64 = delivered; let _: *const u64 = dropped; }
fn f278(x: &api::outfeed::Discard) { let api::outfeed::Discard = x; }
fn f279(x: &api::outfeed::Framed) { match x { api::outfeed::Framed::Incomplete { needed } => { let _: *const usize = needed; } api::outfeed::Framed::Item { sent, len } => { let _: *const api::outfeed::Sent = sent; let _: *const usize = len; } api::outfeed::Framed::End => { } } }
const _: usize = api::outfeed::HEADER_BYTES;
fn f281<'a>(x: &api::outfeed::Item<'a>) { let api::outfeed::Item { device, consumer, .. } = x; let _: *const u32 = device; let _: *const u32 = consumer; }
fn f282<'a>(x0: &api::outfeed::Item<'a>) -> &'a [f32] { <api::outfeed::Item<'a>>::as_f32(x0) }
fn f283<'a>(x0: &api::outfeed::Item<'a>) -> &'a [i32] { <api::outfeed::Item<'a>>::as_i32(x0) }
fn f284<'a>(x0: &api::outfeed::Item<'a>, types: &[api::TensorType]) -> impl Iterator<Item = api::Result<api::View<'a>>> { <api::outfeed::Item<'a>>::views(x0, types) }
fn f285<B, S>(x: &api::outfeed::Outfeed<B, S>) where S: api::Tables { let api::outfeed::Outfeed { .. } = x; }
fn f286<B, S>(x0: &mut api::outfeed::Outfeed<B, S>, device: u32, bytes: &[u8]) -> api::Result<api::outfeed::Framed> where B: api::Buffer<Element = u8>, S: api::Tables { <api::outfeed::Outfeed<B, S>>::send_frame(x0, device, bytes) }
fn f287<B, S>(x0: &mut api::outfeed::Outfeed<B, S>, device: u32, outcome: api::Result<()>) where S: api::Tables { <api::outfeed::Outfeed<B, S>>::finish(x0, device, outcome) }
fn f288<B, S>(x0: &mut api::outfeed::Outfeed<B, S>) -> api::outfeed::Barrier where S: api::Tables { <api::outfeed::Outfeed<B, S>>::barrier(x0) }
fn f289<B, S>(x0: &mut api::outfeed::Outfeed<B, S>, barrier: api::outfeed::Barrier) -> std::task::Poll<api::Result<()>> where S: api::Tables { <api::outfeed::Outfeed<B, S>>::poll_barrier(x0, barrier) }
fn f290<B, S>(x0: &api::outfeed::Outfeed<B, S>) -> usize where S: api::Tables { <api::outfeed::Outfeed<B, S>>::largest_item(x0) }
fn f291<'this, B, S>(x0: &'this api::outfeed::Outfeed<B, S>) -> impl Iterator<Item = u32> + 'this where S: api::Tables { <api::outfeed::Outfeed<B, S>>::senders(x0) }
fn f292<'a, B, S>(x0: &mut api::outfeed::Outfeed<B, S>, device: u32, buffer: &'a mut [f32]) -> api::Result<Option<api::outfeed::Item<'a>>> where B: api::Buffer<Element = u8>, S: api::Tables { <api::outfeed::Outfeed<B, S>>::receive(x0, device, buffer) }
const fn f293<B>(buffer: B) -> api::outfeed::Outfeed<B> { <api::outfeed::Outfeed<B>>::new(buffer) }
const fn f294<B, const N: usize>(buffer: B) -> api::outfeed::Outfeed<B, api::Fixed<N>> { <api::outfeed::Outfeed<B, api::Fixed<N>>>::fixed(buffer) }
fn f295<B, S>(x0: &api::outfeed::Outfeed<B, S>) -> api::outfeed::State where S: api::Tables { <api::outfeed::Outfeed<B, S>>::state(x0) }
fn f296<B, S>(x0: &api::outfeed::Outfeed<B, S>) -> usize where S: api::Tables { <api::outfeed::Outfeed<B, S>>::queued_bytes(x0) }
fn f297<B, S>(x0: &api::outfeed::Outfeed<B, S>, consumer: u32) -> api::Result<api::outfeed::Counters> where S: api::Tables { <api::outfeed::Outfeed<B, S>>::counters(x0, consumer) }
fn f298<'this, B, S>(x0: &'this api::outfeed::Outfeed<B, S>, consumer: u32) -> api::Result<&'this [api::TensorType]> where S: api::Tables { <api::outfeed::Outfeed<B, S>>::arrays(x0, consumer) }
fn f299<B, S>(x0: &api::outfeed::Outfeed<B, S>, device: u32) -> bool where S: api::Tables { <api::outfeed::Outfeed<B, S>>::is_open_to(x0, device) }
fn f300<B, S>(x0: &mut api::outfeed::Outfeed<B, S>) where S: api::Tables { <api::outfeed::Outfeed<B, S>>::shut_down(x0) }
fn f301<B, S>(x0: &mut api::outfeed::Outfeed<B, S>, consumer: u32, arrays: &[api::TensorType], when_full: api::outfeed::WhenFull) -> api::Result<()> where B: api::Buffer<Element = u8>, S: api::Tables { <api::outfeed::Outfeed<B, S>>::register(x0, consumer, arrays, when_full) }
fn f302<B, S>(x0: &mut api::outfeed::Outfeed<B, S>, device: u32, consumer: u32, arrays: &[api::View<'_>]) -> api::Result<api::outfeed::Sent> where B: api::Buffer<Element = u8>, S: api::Tables { <api::outfeed::Outfeed<B, S>>::send(x0, device, consumer, arrays) }
fn f303<'this, B, S>(x0: &'this mut api::outfeed::Outfeed<B, S>, device: u32) -> impl api::outfeed::Sink + 'this where B: api::Buffer<Element = u8>, S: api::Tables { <api::outfeed::Outfeed<B, S>>::sink(x0, device) }
fn f304<B>(x: api::outfeed::Outfeed<B>) -> api::outfeed::Outfeed<B, api::Fixed<4>> { x }
fn f305(x: &api::outfeed::Sent) { match x { api::outfeed::Sent::Queued => { } api::outfeed::Sent::Dropped => { } api::outfeed::Sent::Stalled => { } } }
const _: () = assert!(api::outfeed::Sent::Queued as i64 == 0);
const _: () = assert!(api::outfeed::Sent::Dropped as i64 == 1);
const _: () = assert!(api::outfeed::Sent::Stalled as i64 == 2);
fn f309<This>(x0: &mut This, consumer: u32, arrays: &[api::View<'_>]) -> api::Result<api::outfeed::Sent> where This: api::outfeed::Sink + ?Sized { <This as api::outfeed::Sink>::send(x0, consumer, arrays) }
fn f310(_: &dyn api::outfeed::Sink) {  }
const _: () = { struct Mine(); impl api::outfeed::Sink for Mine { fn send(self: &mut Self, _: u32, _: &[api::View<'_>]) -> api::Result<api::outfeed::Sent> { loop {} } } };
fn f312(x: &api::outfeed::State) { match x { api::outfeed::State::Open => { } api::outfeed::State::Draining => { } api::outfeed::State::Closed => { } _ => {} } }
const _: () = assert!(api::outfeed::State::Open as i64 == 0);
const _: () = assert!(api::outfeed::State::Draining as i64 == 1);
const _: () = assert!(api::outfeed::State::Closed as i64 == 2);
fn f316(x: &api::outfeed::WhenFull) { match x { api::outfeed::WhenFull::Stall => { } api::outfeed::WhenFull::Drop => { } } }
const _: () = assert!(api::outfeed::WhenFull::Stall as i64 == 0);
const _: () = assert!(api::outfeed::WhenFull::Drop as i64 == 1);
fn f319(consumer: u32, arrays: &[api::View<'_>], out: &mut [u8]) -> api::Result<usize> { api::outfeed::write_frame(consumer, arrays, out) }
fn f320<'a>(x: &api::program::Interpreter<'a>) { let api::program::Interpreter { .. } = x; }
fn f321<'a>(program: api::program::Program<'a>) -> api::program::Interpreter<'a> { <api::program::Interpreter<'a>>::new(program) }
fn f322(x: &api::program::Optionals) { match x { api::program::Optionals::On => { } api::program::Optionals::Off => { } } }
const _: () = assert!(api::program::Optionals::On as i64 == 1);
const _: () = assert!(api::program::Optionals::Off as i64 == 2);
const fn f325() -> &'static str { <api::program::Optionals>::VARIABLE }
fn f326<T>(variable: impl FnOnce() -> Option<T>) -> api::program::Optionals where T: AsRef<str> { <api::program::Optionals>::global::<T>(variable) }
fn f327(x0: api::program::Optionals) { <api::program::Optionals>::set_global(x0) }
fn f328<'a>(x: &api::program::Program<'a>) { let api::program::Program { .. } = x; }
fn f329(x0: &api::program::Program<'_>, arguments: &[api::View<'_>]) -> api::Result<usize> { <api::program::Program<'_>>::rows(x0, arguments) }
const fn f330<'a>() -> &'static [u8; 4] { <api::program::Program<'a>>::MAGIC }
const fn f331<'a>() -> usize { <api::program::Program<'a>>::MAX_DEPTH }
const fn f332<'a>() -> usize { <api::program::Program<'a>>::MAX_BYTES }
fn f333<'a>(bytes: impl Into<api::Data<'a, u8>>) -> api::Result<api::program::Program<'a>> { <api::program::Program<'a>>::load(bytes) }
fn f334<'a, 'this>(x0: &'this api::program::Program<'a>) -> &'this [u8] { <api::program::Program<'a>>::as_bytes(x0) }
fn f335<'a, 'this>(x0: &'this api::program::Program<'a>) -> impl Iterator<Item = api::TensorType> + 'this { <api::program::Program<'a>>::arguments(x0) }
fn f336<'a, 'this>(x0: &'this api::program::Program<'a>) -> impl Iterator<Item = api::TensorType> + 'this { <api::program::Program<'a>>::outputs(x0) }
fn f337<'a>(x0: &api::program::Program<'a>, rows: usize) -> api::Result<usize> { <api::program::Program<'a>>::arena_len(x0, rows) }
fn f338<'a, M, K, S>(x: &api::sync::Borrowed<'a, M, K, S>) where M: api::sync::RawMutex, K: api::accumulator::Sum, S: api::Tables { let api::sync::Borrowed { .. } = x; }
use api::sync::CriticalSectionRawMutex as _;
fn f340<This>(x: *const This) -> *const (impl api::sync::Machine + ?Sized) where This: api::sync::HoldsHandles + ?Sized { x }
fn f341<This>(x: <This as api::sync::HoldsHandles>::Value) -> impl Sized where This: api::sync::HoldsHandles + ?Sized { x }
fn f342<'this, This>(x0: &'this mut This) -> &'this mut api::handle::Handles<<This as api::sync::HoldsHandles>::Value, <This as api::sync::Machine>::Tables> where This: api::sync::HoldsHandles + ?Sized { <This as api::sync::HoldsHandles>::table(x0) }
fn f343<This>(x: <This as api::sync::Machine>::Tables) -> impl api::Tables where This: api::sync::Machine + ?Sized { x }
use api::sync::NoopRawMutex as _;
use api::sync::RawMutex as _;
fn f346<'a, M, B, S>(x: &api::sync::Session<'a, M, B, S>) where M: api::sync::RawMutex, B: api::Buffer<Element = u8>, S: api::Tables { let api::sync::Session { .. } = x; }
fn f347<'a, M, B, S>(job: &api::train::Job) -> api::train::Memory where M: api::sync::RawMutex, B: api::Buffer<Element = u8>, S: api::Tables { <api::sync::Session<'a, M, B, S>>::memory(job) }
fn f348<'a, M, B, S>(job: api::train::Job, block: &'a mut [f32], outfeed: B, when_full: api::outfeed::WhenFull) -> api::Result<api::sync::Session<'a, M, B, S>> where M: api::sync::RawMutex, B: api::Buffer<Element = u8>, S: api::Tables { <api::sync::Session<'a, M, B, S>>::new(job, block, outfeed, when_full) }
fn f349<'a, 'p, M, B, S>(place: &'p mut std::mem::MaybeUninit<api::sync::Session<'a, M, B, S>>, job: &api::train::Job, block: &'a mut [f32], outfeed: B, when_full: api::outfeed::WhenFull) -> api::Result<&'p api::sync::Session<'a, M, B, S>> where M: api::sync::RawMutex, B: api::Buffer<Element = u8>, S: api::Tables { <api::sync::Session<'a, M, B, S>>::new_in(place, job, block, outfeed, when_full) }
fn f350<'a, 'this, M, B, S>(x0: &'this api::sync::Session<'a, M, B, S>) -> &'this api::train::Job where M: api::sync::RawMutex, B: api::Buffer<Element = u8>, S: api::Tables { <api::sync::Session<'a, M, B, S>>::job(x0) }
fn f351<'a, 'this, M, B, S>(x0: &'this api::sync::Session<'a, M, B, S>) -> &'this api::sync::Shared<M, api::train::Coordinator<S>> where M: api::sync::RawMutex, B: api::Buffer<Element = u8>, S: api::Tables { <api::sync::Session<'a, M, B, S>>::coordinator(x0) }
fn f352<'a, 'this, M, B, S>(x0: &'this api::sync::Session<'a, M, B, S>) -> &'this api::sync::Shared<M, api::outfeed::Outfeed<B, <S as api::Tables>::Short>> where M: api::sync::RawMutex, B: api::Buffer<Element = u8>, S: api::Tables { <api::sync::Session<'a, M, B, S>>::outfeed(x0) }
fn f353<'a, M, B, S>(x0: &api::sync::Session<'a, M, B, S>, executable: &impl api::launch::Executable, when_full: api::outfeed::WhenFull) -> api::Result<()> where M: api::sync::RawMutex, B: api::Buffer<Element = u8>, S: api::Tables { <api::sync::Session<'a, M, B, S>>::register(x0, executable, when_full) }
fn f354<'a, M, B, S, R>(x0: &api::sync::Session<'a, M, B, S>, f: impl FnOnce(&mut [f32]) -> R) -> api::Result<R> where M: api::sync::RawMutex, B: api::Buffer<Element = u8>, S: api::Tables { <api::sync::Session<'a, M, B, S>>::with_block::<R>(x0, f) }
async fn f355<'a, M, B, S, E, D, const PARTS: u32>(x0: &api::sync::Session<'a, M, B, S>, device: u32, worker: &mut api::train::Worker<E, D, PARTS>, budget: usize, clock: impl Fn() -> api::Instant) where M: api::sync::RawMutex, B: api::Buffer<Element = u8>, S: api::Tables, E: api::launch::Executable, D: api::train::Dataset { <api::sync::Session<'a, M, B, S>>::run_device::<E, D, PARTS>(x0, device, worker, budget, clock).await }
async fn f356<'a, M, B, S>(x0: &api::sync::Session<'a, M, B, S>, until: impl std::future::Future<Output = ()>, clock: impl Fn() -> api::Instant) -> Option<api::Result<api::train::Outcome>> where M: api::sync::RawMutex, B: api::Buffer<Element = u8>, S: api::Tables { <api::sync::Session<'a, M, B, S>>::outcome(x0, until, clock).await }
async fn f357<'a, M, B, S>(x0: &api::sync::Session<'a, M, B, S>, until: impl std::future::Future<Output = ()>, clock: impl Fn() -> api::Instant) -> Option<api::Result<api::train::Outcome>> where M: api::sync::RawMutex, B: api::Buffer<Element = u8>, S: api::Tables { <api::sync::Session<'a, M, B, S>>::stopped(x0, until, clock).await }
fn f358<M, T>(x: &api::sync::Shared<M, T>) where M: api::sync::RawMutex, T: api::sync::Machine { let api::sync::Shared { .. } = x; }
fn f359<'a, M, K, S>(x0: &api::sync::Shared<M, api::accumulator::Accumulator<K, S>>, gradient: impl Into<<K as api::accumulator::Sum>::Gradient<'a>>, contribution: api::accumulator::Contribution) -> api::Result<api::accumulator::Applied> where M: api::sync::RawMutex, K: api::accumulator::Sum, S: api::Tables { <api::sync::Shared<M, api::accumulator::Accumulator<K, S>>>::try_apply(x0, gradient, contribution) }
async fn f360<'a, M, K, S>(x0: &api::sync::Shared<M, api::accumulator::Accumulator<K, S>>, gradient: impl Into<<K as api::accumulator::Sum>::Gradient<'a>>, contribution: api::accumulator::Contribution, until: impl std::future::Future<Output = ()>) -> api::Result<api::accumulator::Applied> where M: api::sync::RawMutex, K: api::accumulator::Sum, S: api::Tables { <api::sync::Shared<M, api::accumulator::Accumulator<K, S>>>::apply(x0, gradient, contribution, until).await }
async fn f361<M, K, S>(x0: &api::sync::Shared<M, api::accumulator::Accumulator<K, S>>, batch: &[(<K as api::accumulator::Sum>::Gradient<'_>, api::accumulator::Contribution)], outcome: impl FnMut(api::Result<api::accumulator::Applied>), until: impl std::future::Future<Output = ()>) -> api::Result<()> where M: api::sync::RawMutex, K: api::accumulator::Sum, S: api::Tables { <api::sync::Shared<M, api::accumulator::Accumulator<K, S>>>::apply_all(x0, batch, outcome, until).await }
async fn f362<M, K, S>(x0: &api::sync::Shared<M, api::accumulator::Accumulator<K, S>>, count: u32, spare: K, until: impl std::future::Future<Output = ()>) -> api::accumulator::Taken<K> where M: api::sync::RawMutex, K: api::accumulator::Sum, S: api::Tables { <api::sync::Shared<M, api::accumulator::Accumulator<K, S>>>::take(x0, count, spare, until).await }
async fn f363<'this, M, K, S>(x0: &'this api::sync::Shared<M, api::accumulator::Accumulator<K, S>>, count: u32, until: impl std::future::Future<Output = ()>) -> api::Result<api::sync::Borrowed<'this, M, K, S>> where M: api::sync::RawMutex, K: api::accumulator::Sum, S: api::Tables { <api::sync::Shared<M, api::accumulator::Accumulator<K, S>>>::take_in_place(x0, count, until).await }
async fn f364<M, T>(x0: &api::sync::Shared<M, T>, handle: api::handle::Handle, until: impl std::future::Future<Output = ()>) -> api::Result<api::TensorType> where M: api::sync::RawMutex, T: api::sync::HoldsHandles { <api::sync::Shared<M, T>>::ready(x0, handle, until).await }
async fn f365<M, T>(x0: &api::sync::Shared<M, T>, handle: api::handle::Handle, until: impl std::future::Future<Output = ()>) -> api::Result<<T as api::sync::HoldsHandles>::Value> where M: api::sync::RawMutex, T: api::sync::HoldsHandles, <T as api::sync::HoldsHandles>::Value: Clone { <api::sync::Shared<M, T>>::value(x0, handle, until).await }
async fn f366<M, T>(x0: &api::sync::Shared<M, T>, handle: api::handle::Handle, until: impl std::future::Future<Output = ()>) -> api::Result<api::Shape> where M: api::sync::RawMutex, T: api::sync::HoldsHandles { <api::sync::Shared<M, T>>::shape(x0, handle, until).await }
async fn f367<M, T>(x0: &api::sync::Shared<M, T>, handle: api::handle::Handle, until: impl std::future::Future<Output = ()>) -> api::Result<usize> where M: api::sync::RawMutex, T: api::sync::HoldsHandles { <api::sync::Shared<M, T>>::rank(x0, handle, until).await }
async fn f368<M, T>(x0: &api::sync::Shared<M, T>, handle: api::handle::Handle, axis: usize, until: impl std::future::Future<Output = ()>) -> api::Result<usize> where M: api::sync::RawMutex, T: api::sync::HoldsHandles { <api::sync::Shared<M, T>>::dim(x0, handle, axis, until).await }
async fn f369<M, T>(x0: &api::sync::Shared<M, T>, handle: api::handle::Handle, until: impl std::future::Future<Output = ()>) -> api::Result<api::handle::Address> where M: api::sync::RawMutex, T: api::sync::HoldsHandles { <api::sync::Shared<M, T>>::address(x0, handle, until).await }
async fn f370<M, T>(x0: &api::sync::Shared<M, T>, all: &[api::handle::Handle], until: impl std::future::Future<Output = ()>) -> api::Result<()> where M: api::sync::RawMutex, T: api::sync::HoldsHandles { <api::sync::Shared<M, T>>::all_ready(x0, all, until).await }
async fn f371<M, T>(x0: &api::sync::Shared<M, T>, clock: impl Fn() -> api::Instant, resend_after: std::time::Duration, until: impl std::future::Future<Output = ()>) -> api::Result<api::handle::Address> where M: api::sync::RawMutex, T: api::sync::HoldsHandles { <api::sync::Shared<M, T>>::next_release(x0, clock, resend_after, until).await }
async fn f372<'h, M, V, X, S, A>(x0: &api::sync::Shared<M, api::launch::Launcher<V, X, S>>, launch: &api::launch::Launch<'_, X>, arguments: impl std::iter::IntoIterator<Item = &'h A, IntoIter: Clone>, outputs: &mut [api::handle::Handle], until: impl std::future::Future<Output = ()>) -> api::Result<api::launch::RunId> where M: api::sync::RawMutex, X: Clone, S: api::Tables, A: AsRef<[api::handle::Handle]> + ?Sized + 'h { <api::sync::Shared<M, api::launch::Launcher<V, X, S>>>::launch::<A>(x0, launch, arguments, outputs, until).await }
async fn f373<M, V, X, S>(x0: &api::sync::Shared<M, api::launch::Launcher<V, X, S>>, until: impl std::future::Future<Output = ()>) -> api::Result<()> where M: api::sync::RawMutex, X: Clone, S: api::Tables { <api::sync::Shared<M, api::launch::Launcher<V, X, S>>>::finish(x0, until).await }
async fn f374<M, V, X, S>(x0: &api::sync::Shared<M, api::launch::Launcher<V, X, S>>, device: u32, until: impl std::future::Future<Output = ()>) -> api::Result<(api::launch::Context, X)> where M: api::sync::RawMutex, X: Clone, S: api::Tables { <api::sync::Shared<M, api::launch::Launcher<V, X, S>>>::next_task(x0, device, until).await }
async fn f375<M, B, S>(x0: &api::sync::Shared<M, api::outfeed::Outfeed<B, S>>, device: u32, consumer: u32, arrays: &[api::View<'_>], until: impl std::future::Future<Output = ()>) -> api::Result<api::outfeed::Sent> where M: api::sync::RawMutex, B: api::Buffer<Element = u8>, S: api::Tables { <api::sync::Shared<M, api::outfeed::Outfeed<B, S>>>::send(x0, device, consumer, arrays, until).await }
async fn f376<M, B, S>(x0: &api::sync::Shared<M, api::outfeed::Outfeed<B, S>>, device: u32, bytes: &[u8], until: impl std::future::Future<Output = ()>) -> api::Result<api::outfeed::Framed> where M: api::sync::RawMutex, B: api::Buffer<Element = u8>, S: api::Tables { <api::sync::Shared<M, api::outfeed::Outfeed<B, S>>>::send_frame(x0, device, bytes, until).await }
async fn f377<'a, M, B, S>(x0: &api::sync::Shared<M, api::outfeed::Outfeed<B, S>>, device: u32, buffer: &'a mut [f32], until: impl std::future::Future<Output = ()>) -> api::Result<Option<api::outfeed::Item<'a>>> where M: api::sync::RawMutex, B: api::Buffer<Element = u8>, S: api::Tables { <api::sync::Shared<M, api::outfeed::Outfeed<B, S>>>::receive(x0, device, buffer, until).await }
async fn f378<M, B, S, L>(x0: &api::sync::Shared<M, api::outfeed::Outfeed<B, S>>, device: u32, buffer: &mut [f32], linger: impl FnMut() -> L, callback: impl FnMut(api::outfeed::Item<'_>) -> api::Result<()>) -> api::Result<()> where M: api::sync::RawMutex, B: api::Buffer<Element = u8>, S: api::Tables, L: std::future::Future<Output = ()> { <api::sync::Shared<M, api::outfeed::Outfeed<B, S>>>::listen::<L>(x0, device, buffer, linger, callback).await }
async fn f379<M, B, S>(x0: &api::sync::Shared<M, api::outfeed::Outfeed<B, S>>, until: impl std::future::Future<Output = ()>) -> api::Result<()> where M: api::sync::RawMutex, B: api::Buffer<Element = u8>, S: api::Tables { <api::sync::Shared<M, api::outfeed::Outfeed<B, S>>>::barrier(x0, until).await }
async fn f380<M, B, S>(x0: &api::sync::Shared<M, api::outfeed::Outfeed<B, S>>, until: impl std::future::Future<Output = ()>) -> api::Result<()> where M: api::sync::RawMutex, B: api::Buffer<Element = u8>, S: api::Tables { <api::sync::Shared<M, api::outfeed::Outfeed<B, S>>>::drain(x0, until).await }
async fn f381<M, B, S>(x0: &api::sync::Shared<M, api::outfeed::Outfeed<B, S>>, device: u32, poll: impl FnMut(&mut dyn api::outfeed::Sink) -> api::Result<api::launch::Status>) -> api::Result<()> where M: api::sync::RawMutex, B: api::Buffer<Element = u8>, S: api::Tables { <api::sync::Shared<M, api::outfeed::Outfeed<B, S>>>::drive(x0, device, poll).await }
const fn f382<M, T, const N: usize>(machine: T) -> api::sync::Shared<M, T> where M: api::sync::RawMutex, T: api::sync::Machine<Tables = api::Fixed<N>> { <api::sync::Shared<M, T>>::new(machine) }
fn f383<M, T, R>(x0: &api::sync::Shared<M, T>, f: impl FnOnce(&mut T) -> R) -> R where M: api::sync::RawMutex, T: api::sync::Machine { <api::sync::Shared<M, T>>::lock::<R>(x0, f) }
fn f384(x: &api::sync::SpinRawMutex) { let api::sync::SpinRawMutex { .. } = x; }
fn f385<'a>(x: &api::train::Checkpoint<'a>) { let api::train::Checkpoint { .. } = x; }
fn f386<'a>(job: &api::train::Job) -> usize { <api::train::Checkpoint<'a>>::encoded_len(job) }
fn f387<'a, E>(job: &api::train::Job, position: api::train::Position, block: &[f32], write: impl FnMut(&[u8]) -> api::Result<(), E>) -> api::Result<(), E> where E: From<api::Error> { <api::train::Checkpoint<'a>>::encode::<E>(job, position, block, write) }
fn f388<'a>(bytes: &'a [u8]) -> api::Result<api::train::Checkpoint<'a>> { <api::train::Checkpoint<'a>>::load(bytes) }
fn f389<'a>(x0: &api::train::Checkpoint<'a>) -> api::train::Position { <api::train::Checkpoint<'a>>::position(x0) }
fn f390<'a>(x0: &api::train::Checkpoint<'a>) -> api::train::Settings { <api::train::Checkpoint<'a>>::settings(x0) }
fn f391<'a>(x0: &api::train::Checkpoint<'a>) -> impl Iterator<Item = f32> { <api::train::Checkpoint<'a>>::weights(x0) }
fn f392<'a>(x0: &api::train::Checkpoint<'a>, job: &api::train::Job, block: &mut [f32]) -> api::Result<api::train::Position> { <api::train::Checkpoint<'a>>::restore(x0, job, block) }
fn f393<'a>(x0: &api::train::Checkpoint<'a>, job: &api::train::Job) -> api::Result<()> { <api::train::Checkpoint<'a>>::check(x0, job) }
fn f394<S>(x: &api::train::Coordinator<S>) where S: api::Tables { let api::train::Coordinator { .. } = x; }
fn f395<S>(job: api::train::Job) -> api::Result<api::train::Coordinator<S>> where S: api::Tables { <api::train::Coordinator<S>>::new(job) }
fn f396<S>(x0: &api::train::Coordinator<S>) -> api::train::State where S: api::Tables { <api::train::Coordinator<S>>::state(x0) }
fn f397<S>(x0: &mut api::train::Coordinator<S>, position: api::train::Position, stop: u32) -> api::Result<()> where S: api::Tables { <api::train::Coordinator<S>>::resume(x0, position, stop) }
fn f398<S>(x0: &mut api::train::Coordinator<S>) -> Option<api::train::Position> where S: api::Tables { <api::train::Coordinator<S>>::pause(x0) }
fn f399<S>(x0: &mut api::train::Coordinator<S>, device: u32, now: api::Instant) -> Option<api::train::Task> where S: api::Tables { <api::train::Coordinator<S>>::poll_task(x0, device, now) }
fn f400<S>(x0: &mut api::train::Coordinator<S>, x1: api::train::Report) where S: api::Tables { <api::train::Coordinator<S>>::handle_report(x0, x1) }
fn f401<S>(x0: &api::train::Coordinator<S>) -> Option<api::Instant> where S: api::Tables { <api::train::Coordinator<S>>::poll_at(x0) }
fn f402<S>(x0: &mut api::train::Coordinator<S>, now: api::Instant) where S: api::Tables { <api::train::Coordinator<S>>::handle_timeout(x0, now) }
fn f403<S>(x0: &mut api::train::Coordinator<S>, error: api::Error) where S: api::Tables { <api::train::Coordinator<S>>::abort(x0, error) }
fn f404<S>(x0: &api::train::Coordinator<S>) -> std::task::Poll<api::Result<api::train::Outcome>> where S: api::Tables { <api::train::Coordinator<S>>::poll_outcome(x0) }
fn f405(x: api::train::Coordinator) -> api::train::Coordinator<api::Fixed<20>> { x }
fn f406<This>(x0: &This) -> usize where This: api::train::Dataset + ?Sized { <This as api::train::Dataset>::rows(x0) }
fn f407<This>(x0: &This, index: usize) -> Option<api::TensorType> where This: api::train::Dataset + ?Sized { <This as api::train::Dataset>::column(x0, index) }
fn f408<This>(x0: &This, rows: api::train::Rows, columns: &mut [api::ViewMut<'_>]) -> api::Result<()> where This: api::train::Dataset + ?Sized { <This as api::train::Dataset>::gather(x0, rows, columns) }
fn f409(_: &dyn api::train::Dataset) {  }
const _: () = { struct Mine(); impl api::train::Dataset for Mine { fn rows(self: &Self) -> usize { loop {} } fn column(self: &Self, _: usize) -> Option<api::TensorType> { loop {} } fn gather(self: &Self, _: api::train::Rows, _: &mut [api::ViewMut<'_>]) -> api::Result<()> { loop {} } } };
fn f411(x: &api::train::Evaluation) { let api::train::Evaluation { correct, rows, .. } = x; let _: *const usize = correct; let _: *const usize = rows; }
fn f412(x0: &api::train::Evaluation) -> f64 { <api::train::Evaluation>::accuracy(x0) }
fn f413<'a>(x: &api::train::Examples<'a>) { let api::train::Examples { .. } = x; }
fn f414<'a>(width: usize, features: impl Into<api::Data<'a, u8>>, labels: impl Into<api::Data<'a, i32>>) -> api::Result<api::train::Examples<'a>> { <api::train::Examples<'a>>::bytes(width, features, labels) }
fn f415<'a>(width: usize, features: impl Into<api::Data<'a, f32>>, labels: impl Into<api::Data<'a, i32>>) -> api::Result<api::train::Examples<'a>> { <api::train::Examples<'a>>::floats(width, features, labels) }
fn f416<'a>(width: usize, features: impl Into<api::Data<'a, f32>>, labels: impl Into<api::Data<'a, f32>>) -> api::Result<api::train::Examples<'a>> { <api::train::Examples<'a>>::regression(width, features, labels) }
fn f417<'a>(x0: &api::train::Examples<'a>) -> usize { <api::train::Examples<'a>>::width(x0) }
fn f418<'a, 'this>(x0: &'this api::train::Examples<'a>) -> &'this api::train::Scaling<'a> { <api::train::Examples<'a>>::scaling(x0) }
fn f419<'a>(x0: api::train::Examples<'a>, scaling: api::train::Scaling<'a>) -> api::Result<api::train::Examples<'a>> { <api::train::Examples<'a>>::scaled(x0, scaling) }
fn f420<'a>(x0: &api::train::Examples<'a>, held_out: usize, seed: u64) -> api::Result<(api::train::Examples<'a>, api::train::Examples<'a>)> { <api::train::Examples<'a>>::split(x0, held_out, seed) }
fn f421<'a>(x: &api::train::Export<'a>) { let api::train::Export { .. } = x; }
const fn f422<'a>() -> &'static [u8; 4] { <api::train::Export<'a>>::MAGIC }
fn f423<'a>(bytes: &'a [u8]) -> api::Result<api::train::Export<'a>> { <api::train::Export<'a>>::load(bytes) }
fn f424<'a, const PARTS: u32>(bytes: &'a [u8]) -> api::Result<api::train::Export<'a>> { <api::train::Export<'a>>::load_only::<PARTS>(bytes) }
const fn f425<'a>(bytes: &[u8]) -> api::train::Needs { <api::train::Export<'a>>::needs(bytes) }
fn f426<'a>(x0: &api::train::Export<'a>) -> api::train::Settings { <api::train::Export<'a>>::settings(x0) }
fn f427<'a>(x0: &api::train::Export<'a>) -> u64 { <api::train::Export<'a>>::seed(x0) }
fn f428<'a>(x0: &api::train::Export<'a>) -> usize { <api::train::Export<'a>>::parameters(x0) }
fn f429<'a, 'this>(x0: &'this api::train::Export<'a>) -> &'this api::program::Program<'a> { <api::train::Export<'a>>::training(x0) }
fn f430<'a, 'this>(x0: &'this api::train::Export<'a>) -> Option<&'this api::program::Program<'a>> { <api::train::Export<'a>>::prediction(x0) }
fn f431<'a>(x0: &api::train::Export<'a>) -> usize { <api::train::Export<'a>>::scaling_len(x0) }
fn f432<'a, 'b>(x0: &api::train::Export<'a>, buffer: &'b mut [f32]) -> api::Result<Option<api::train::Scaling<'b>>> { <api::train::Export<'a>>::scaling(x0, buffer) }
fn f433<'a>(x0: &api::train::Export<'a>) -> api::Result<Option<api::train::Scaling<'a>>> { <api::train::Export<'a>>::scaling_in_place(x0) }
fn f434<'a>(x0: &api::train::Export<'a>) -> bool { <api::train::Export<'a>>::has_weights(x0) }
fn f435<'a>(x0: &api::train::Export<'a>, weights: &mut [f32]) -> api::Result<()> { <api::train::Export<'a>>::initialise(x0, weights) }
fn f436(x: &api::train::Job) { let api::train::Job { .. } = x; }
fn f437(settings: api::train::Settings, parameters: usize, executable: &impl api::launch::Executable, dataset: &impl api::train::Dataset, devices: u32) -> api::Result<api::train::Job> { <api::train::Job>::new(settings, parameters, executable, dataset, devices) }
fn f438(x0: &api::train::Job) -> u32 { <api::train::Job>::devices(x0) }
fn f439(x0: &api::train::Job) -> u32 { <api::train::Job>::steps(x0) }
fn f440(x0: &api::train::Job) -> u32 { <api::train::Job>::steps_per_epoch(x0) }
fn f441(x0: &api::train::Job, steps: u32) -> u64 { <api::train::Job>::samples(x0, steps) }
fn f442(x0: &api::train::Job) -> usize { <api::train::Job>::item_len(x0) }
fn f443(x0: &api::train::Job) -> usize { <api::train::Job>::most_rows(x0) }
fn f444(x0: &api::train::Job) -> u64 { <api::train::Job>::seed(x0) }
fn f445(x0: &api::train::Job) -> std::time::Duration { <api::train::Job>::deadline(x0) }
fn f446(x0: &api::train::Job) -> usize { <api::train::Job>::block_len(x0) }
fn f447(x0: &api::train::Job) -> std::ops::Range<usize> { <api::train::Job>::weights(x0) }
const _: usize = api::train::MAX_COLUMNS;
fn f449(x: &api::train::Memory) { let api::train::Memory { weights, optimizer, sum, gradients, arenas, outfeed, tables, .. } = x; let _: *const usize = weights; let _: *const usize = optimizer; let _: *const usize = sum; let _: *const usize = gradients; let _: *const usize = arenas; let _: *const usize = outfeed; let _: *const usize = tables; }
fn f450(x0: &api::train::Memory) -> usize { <api::train::Memory>::total(x0) }
fn f451(x: &api::train::Needs) { let api::train::Needs { block_len, table_len, short_table_len, item_len, scaling_len, parts, .. } = x; let _: *const usize = block_len; let _: *const usize = table_len; let _: *const usize = short_table_len; let _: *const usize = item_len; let _: *const usize = scaling_len; let _: *const u32 = parts; }
fn f452(x: &api::train::Optimizer) { let api::train::Optimizer { .. } = x; }
const fn f453(rate: f32) -> api::train::Optimizer { <api::train::Optimizer>::sgd(rate) }
const fn f454(rate: f32, momentum: f32) -> api::train::Optimizer { <api::train::Optimizer>::sgd_with_momentum(rate, momentum) }
const fn f455(rate: f32) -> api::train::Optimizer { <api::train::Optimizer>::adam(rate) }
const fn f456(rate: f32, beta1: f32, beta2: f32, epsilon: f32) -> api::train::Optimizer { <api::train::Optimizer>::adam_with(rate, beta1, beta2, epsilon) }
const fn f457(rate: f32, decay: f32) -> api::train::Optimizer { <api::train::Optimizer>::adamw(rate, decay) }
const fn f458(rate: f32, beta1: f32, beta2: f32, epsilon: f32, decay: f32) -> api::train::Optimizer { <api::train::Optimizer>::adamw_with(rate, beta1, beta2, epsilon, decay) }
const fn f459(x0: api::train::Optimizer, norm: f32) -> api::train::Optimizer { <api::train::Optimizer>::clipped(x0, norm) }
fn f460(x: &api::train::Outcome) { let api::train::Outcome { steps, loss, position, .. } = x; let _: *const u32 = steps; let _: *const f32 = loss; let _: *const api::train::Position = position; }
fn f461(x: &api::train::Position) { let api::train::Position { .. } = x; }
fn f462(x0: &api::train::Position) -> u32 { <api::train::Position>::step(x0) }
fn f463(x: &api::train::Progress) { let api::train::Progress { step, epoch, replica, device, rows, loss, .. } = x; let _: *const u32 = step; let _: *const u32 = epoch; let _: *const u32 = replica; let _: *const u32 = device; let _: *const u32 = rows; let _: *const f32 = loss; }
const fn f464() -> u32 { <api::train::Progress>::CONSUMER }
const fn f465() -> usize { <api::train::Progress>::ITEM_LEN }
fn f466<B, S>(outfeed: &mut api::outfeed::Outfeed<B, S>, when_full: api::outfeed::WhenFull) -> api::Result<()> where B: api::Buffer<Element = u8>, S: api::Tables { <api::train::Progress>::register::<B, S>(outfeed, when_full) }
fn f467(item: &api::outfeed::Item<'_>) -> Option<api::train::Progress> { <api::train::Progress>::from_item(item) }
fn f468(x: &api::train::Report) { let api::train::Report { .. } = x; }
fn f469(device: u32, error: api::Error) -> api::train::Report { <api::train::Report>::failure(device, error) }
fn f470(x: &api::train::Rows) { let api::train::Rows { .. } = x; }
fn f471(rows: std::ops::Range<u32>) -> api::train::Rows { <api::train::Rows>::in_order(rows) }
fn f472(x0: &api::train::Rows) -> u32 { <api::train::Rows>::step(x0) }
fn f473<'a>(x: &api::train::Scaling<'a>) { match x { api::train::Scaling::Divide(_0) => { let _: *const f32 = _0; } api::train::Scaling::PerFeature { shifts, divisors } => { let _: *const api::Data<'a, f32> = shifts; let _: *const api::Data<'a, f32> = divisors; } _ => {} } }
fn f474(x: &api::train::Settings) { let api::train::Settings { .. } = x; }
const fn f475() -> u32 { <api::train::Settings>::DEFAULT_REPLICAS }
const fn f476() -> u32 { <api::train::Settings>::MAX_REPLICAS }
const fn f477(optimizer: api::train::Optimizer) -> api::train::Settings { <api::train::Settings>::new(optimizer) }
const fn f478(x0: api::train::Settings, batch: usize) -> api::train::Settings { <api::train::Settings>::batch(x0, batch) }
const fn f479(x0: api::train::Settings, epochs: u32) -> api::train::Settings { <api::train::Settings>::epochs(x0, epochs) }
const fn f480(x0: api::train::Settings, replicas: u32) -> api::train::Settings { <api::train::Settings>::replicas(x0, replicas) }
const fn f481(x0: api::train::Settings, seed: u64) -> api::train::Settings { <api::train::Settings>::seed(x0, seed) }
const fn f482(x0: api::train::Settings, fingerprint: u64) -> api::train::Settings { <api::train::Settings>::fingerprint(x0, fingerprint) }
const fn f483(x0: api::train::Settings, deadline: std::time::Duration) -> api::train::Settings { <api::train::Settings>::deadline(x0, deadline) }
const fn f484(x0: api::train::Settings, outfeed_bytes: usize) -> api::train::Settings { <api::train::Settings>::outfeed_bytes(x0, outfeed_bytes) }
const fn f485(x0: api::train::Settings, simd: api::Simd) -> api::train::Settings { <api::train::Settings>::simd(x0, simd) }
fn f486(x: &api::train::State) { match x { api::train::State::Launching => { } api::train::State::Computing => { } api::train::State::Adding => { } api::train::State::Preparing => { } api::train::State::Updating => { } api::train::State::Finished => { } api::train::State::Failed => { } _ => {} } }
const _: () = assert!(api::train::State::Launching as i64 == 0);
const _: () = assert!(api::train::State::Computing as i64 == 1);
const _: () = assert!(api::train::State::Adding as i64 == 2);
const _: () = assert!(api::train::State::Preparing as i64 == 3);
const _: () = assert!(api::train::State::Updating as i64 == 4);
const _: () = assert!(api::train::State::Finished as i64 == 5);
const _: () = assert!(api::train::State::Failed as i64 == 6);
fn f494<'a>(x: &api::train::StoredExamples<'a>) { let api::train::StoredExamples { train, test, label_divisor, .. } = x; let _: *const api::train::Examples<'a> = train; let _: *const api::train::Examples<'a> = test; let _: *const f32 = label_divisor; }
fn f495<'a>(train: api::train::Examples<'a>, test: api::train::Examples<'a>) -> api::train::StoredExamples<'a> { <api::train::StoredExamples<'a>>::new(train, test) }
const fn f496<'a>(bytes: &[u8]) -> bool { <api::train::StoredExamples<'a>>::is_regression(bytes) }
fn f497<'a>(bytes: &'a [u8]) -> api::Result<api::train::StoredExamples<'a>> { <api::train::StoredExamples<'a>>::load(bytes) }
fn f498(x: &api::train::Task) { let api::train::Task { .. } = x; }
fn f499(x: &api::train::WeightsHash) { let api::train::WeightsHash(_0) = x; let _: *const [u8; 32] = _0; }
fn f500(weights: &[f32]) -> api::train::WeightsHash { <api::train::WeightsHash>::of(weights) }
fn f501<E, D, const PARTS: u32>(x: &api::train::Worker<E, D, PARTS>) { let api::train::Worker { .. } = x; }
fn f502<E, D>(job: api::train::Job, executable: E, dataset: D) -> api::train::Worker<E, D> where E: api::launch::Executable, D: api::train::Dataset { <api::train::Worker<E, D>>::new(job, executable, dataset) }
fn f503<E, D, const PARTS: u32>(job: api::train::Job, executable: E, dataset: D) -> api::Result<api::train::Worker<E, D, PARTS>> where E: api::launch::Executable, D: api::train::Dataset { <api::train::Worker<E, D, PARTS>>::only(job, executable, dataset) }
fn f504<'this, E, D, const PARTS: u32>(x0: &'this api::train::Worker<E, D, PARTS>) -> &'this api::train::Job where E: api::launch::Executable, D: api::train::Dataset { <api::train::Worker<E, D, PARTS>>::job(x0) }
fn f505<'this, E, D, const PARTS: u32>(x0: &'this api::train::Worker<E, D, PARTS>) -> &'this E where E: api::launch::Executable, D: api::train::Dataset { <api::train::Worker<E, D, PARTS>>::executable(x0) }
fn f506<E, D, const PARTS: u32>(x0: &mut api::train::Worker<E, D, PARTS>, task: api::train::Task) where E: api::launch::Executable, D: api::train::Dataset { <api::train::Worker<E, D, PARTS>>::start(x0, task) }
fn f507<E, D, const PARTS: u32>(x0: &mut api::train::Worker<E, D, PARTS>, block: &mut [f32], outfeed: &mut dyn api::outfeed::Sink, budget: usize) -> api::launch::Status where E: api::launch::Executable, D: api::train::Dataset { <api::train::Worker<E, D, PARTS>>::poll(x0, block, outfeed, budget) }
fn f508<E, D, const PARTS: u32>(x0: &mut api::train::Worker<E, D, PARTS>) -> Option<api::train::Report> where E: api::launch::Executable, D: api::train::Dataset { <api::train::Worker<E, D, PARTS>>::report(x0) }
// See main.rs for api::train::Worker, which needs a private constant.
fn f510(program: &api::program::Program<'_>, weights: &[f32], dataset: &impl api::train::Dataset, scratch: &mut [f32]) -> api::Result<api::train::Evaluation> { api::train::evaluate(program, weights, dataset, scratch) }
fn f511(program: &api::program::Program<'_>, weights: &[f32], dataset: &impl api::train::Dataset, scratch: &mut [f32], each: impl FnMut(&[f32], &api::View<'_>) -> api::Result<()>) -> api::Result<()> { api::train::predict(program, weights, dataset, scratch, each) }
fn f512<'a, D>(x: &api::wire::Client<'a, D>) { let api::wire::Client { .. } = x; }
fn f513<D>(x0: &mut api::wire::Client<'_, D>, frame: &[u8], now: api::Instant) -> api::Result<()> where D: api::train::Dataset { <api::wire::Client<'_, D>>::handle_frame(x0, frame, now) }
fn f514<D>(x0: &mut api::wire::Client<'_, D>) -> heapless::Vec<u8, { api::wire::MIN_FRAME }> where D: api::train::Dataset { <api::wire::Client<'_, D>>::last_will(x0) }
fn f515<D>(x0: &mut api::wire::Client<'_, D>, limit: usize) where D: api::train::Dataset { <api::wire::Client<'_, D>>::handle_connected(x0, limit) }
fn f516<D>(x0: &mut api::wire::Client<'_, D>, now: api::Instant, buffer: &mut [u8]) -> Option<usize> where D: api::train::Dataset { <api::wire::Client<'_, D>>::poll_transmit(x0, now, buffer) }
fn f517<'a, D>(run: &str, membership: api::wire::Membership, nonce: u64, plan: &'a mut [u8], block: &'a mut [f32]) -> api::wire::Client<'a, D> where D: api::train::Dataset { <api::wire::Client<'a, D>>::new(run, membership, nonce, plan, block) }
fn f518<'a, D>(x0: &api::wire::Client<'a, D>) -> api::wire::ClientState where D: api::train::Dataset { <api::wire::Client<'a, D>>::state(x0) }
fn f519<'a, D>(x0: &api::wire::Client<'a, D>) -> api::wire::Departure where D: api::train::Dataset { <api::wire::Client<'a, D>>::progress(x0) }
fn f520<'a, 'this, D>(x0: &'this api::wire::Client<'a, D>) -> Option<&'this api::wire::Plan<'a>> where D: api::train::Dataset { <api::wire::Client<'a, D>>::plan(x0) }
fn f521<'a, D>(x0: &mut api::wire::Client<'a, D>, dataset: Option<D>) where D: api::train::Dataset { <api::wire::Client<'a, D>>::accept(x0, dataset) }
fn f522<'a, D>(x0: &mut api::wire::Client<'a, D>, outcome: api::Result<()>) where D: api::train::Dataset { <api::wire::Client<'a, D>>::leave(x0, outcome) }
fn f523<'a, D>(x0: &mut api::wire::Client<'a, D>, budget: usize) -> bool where D: api::train::Dataset { <api::wire::Client<'a, D>>::poll_work(x0, budget) }
fn f524<'a, D>(x0: &api::wire::Client<'a, D>) -> Option<api::Instant> where D: api::train::Dataset { <api::wire::Client<'a, D>>::poll_at(x0) }
fn f525<'a, D>(x0: &mut api::wire::Client<'a, D>, now: api::Instant) where D: api::train::Dataset { <api::wire::Client<'a, D>>::handle_timeout(x0, now) }
fn f526<'a, D>(x0: &api::wire::Client<'a, D>) -> std::task::Poll<api::Result<api::wire::Departure>> where D: api::train::Dataset { <api::wire::Client<'a, D>>::poll_outcome(x0) }
fn f527<'a, 'this, D>(x0: &'this api::wire::Client<'a, D>) -> Option<&'this [f32]> where D: api::train::Dataset { <api::wire::Client<'a, D>>::weights(x0) }
fn f528(x: &api::wire::ClientState) { match x { api::wire::ClientState::Joining => { } api::wire::ClientState::Planned => { } api::wire::ClientState::Waiting => { } api::wire::ClientState::Receiving => { } api::wire::ClientState::Computing => { } api::wire::ClientState::Delivering => { } api::wire::ClientState::Leaving => { } api::wire::ClientState::Done => { } _ => {} } }
const _: () = assert!(api::wire::ClientState::Joining as i64 == 0);
const _: () = assert!(api::wire::ClientState::Planned as i64 == 1);
const _: () = assert!(api::wire::ClientState::Waiting as i64 == 2);
const _: () = assert!(api::wire::ClientState::Receiving as i64 == 3);
const _: () = assert!(api::wire::ClientState::Computing as i64 == 4);
const _: () = assert!(api::wire::ClientState::Delivering as i64 == 5);
const _: () = assert!(api::wire::ClientState::Leaving as i64 == 6);
const _: () = assert!(api::wire::ClientState::Done as i64 == 7);
fn f537(x: &api::wire::Departure) { let api::wire::Departure { contributions, steps, loss, hash, .. } = x; let _: *const u32 = contributions; let _: *const u32 = steps; let _: *const f32 = loss; let _: *const Option<api::train::WeightsHash> = hash; }
const _: usize = api::wire::MAX_FRAME;
const _: usize = api::wire::MAX_NAME;
const _: usize = api::wire::MIN_FRAME;
fn f541(x: &api::wire::Membership) { let api::wire::Membership { .. } = x; }
const fn f542() -> api::wire::Membership { <api::wire::Membership>::new() }
const fn f543(x0: api::wire::Membership, patience: std::time::Duration) -> api::wire::Membership { <api::wire::Membership>::patience(x0, patience) }
const fn f544(x0: api::wire::Membership, bytes: usize) -> api::wire::Membership { <api::wire::Membership>::max_memory(x0, bytes) }
const fn f545(x0: api::wire::Membership, bytes: u32) -> api::wire::Membership { <api::wire::Membership>::window(x0, bytes) }
const fn f546(x0: api::wire::Membership, contributions: u32) -> api::wire::Membership { <api::wire::Membership>::rounds(x0, contributions) }
const fn f547(x0: api::wire::Membership, final_weights: bool) -> api::wire::Membership { <api::wire::Membership>::final_weights(x0, final_weights) }
fn f548<'a>(x: &api::wire::Plan<'a>) { let api::wire::Plan { .. } = x; }
fn f549<'a>(x0: &api::wire::Plan<'a>) -> bool { <api::wire::Plan<'a>>::is_federated(x0) }
fn f550<'a, 'this>(x0: &'this api::wire::Plan<'a>) -> api::Result<api::train::Export<'this>> { <api::wire::Plan<'a>>::export(x0) }
fn f551<'a, 'this>(x0: &'this api::wire::Plan<'a>) -> &'this str { <api::wire::Plan<'a>>::schema(x0) }
// See main.rs for api::wire::Topic, which needs a private constant.
fn f553(x: &api::wire::Topics) { let api::wire::Topics { .. } = x; }
fn f554(run: &str) -> api::Result<api::wire::Topics> { <api::wire::Topics>::new(run) }
fn f555(x0: &api::wire::Topics, worker: &str) -> api::Result<api::wire::Topic> { <api::wire::Topics>::from(x0, worker) }
fn f556(x0: &api::wire::Topics, worker: &str) -> api::Result<api::wire::Topic> { <api::wire::Topics>::to(x0, worker) }
fn f557(x0: &api::wire::Topics) -> api::wire::Topic { <api::wire::Topics>::from_anyone(x0) }
fn f558<'a>(x0: &api::wire::Topics, topic: &'a str) -> Option<&'a str> { <api::wire::Topics>::sender(x0, topic) }
fn f559(x0: &api::wire::Topics, worker: Option<&str>, packet: usize) -> api::Result<usize> { <api::wire::Topics>::frame_limit(x0, worker, packet) }
fn f560(x: *const api::Code) -> *const (impl Clone + Copy + Eq + PartialEq + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
fn f561(x: *const api::DType) -> *const (impl Clone + Copy + Eq + PartialEq + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
#[cfg(not(feature = "alloc"))] fn f562(x: *const api::Error) -> *const (impl Clone + Send + Sync + Unpin + std::error::Error + std::fmt::Debug + std::fmt::Display + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
fn f563(x: *const api::Instant) -> *const (impl Clone + Copy + Default + Eq + Ord + PartialEq + PartialOrd + Send + Sync + Unpin + std::fmt::Debug + std::ops::Add<std::time::Duration, Output = api::Instant> + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
fn f564(x: *const api::Origin) -> *const (impl Clone + Copy + Eq + PartialEq + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
fn f565(x: *const api::Shape) -> *const (impl Clone + Copy + Eq + PartialEq + Send + Sync + Unpin + std::fmt::Debug + std::fmt::Display + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
fn f566(x: *const api::Shortfall) -> *const (impl Clone + Eq + PartialEq + Send + Sync + Unpin + std::fmt::Debug + std::fmt::Display + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
fn f567(x: *const api::Simd) -> *const (impl Clone + Copy + Eq + PartialEq + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + std::str::FromStr<Err = api::Error> + ?Sized) { x }
fn f568(x: *const api::TensorType) -> *const (impl Clone + Copy + Eq + PartialEq + Send + Sync + Unpin + std::fmt::Debug + std::fmt::Display + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
fn f569(x: *const api::accumulator::Applied) -> *const (impl Clone + Copy + Eq + PartialEq + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
fn f570(x: *const api::accumulator::Contribution) -> *const (impl Clone + Copy + PartialEq + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
fn f571(x: *const api::accumulator::Counters) -> *const (impl Clone + Copy + Default + Eq + PartialEq + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
fn f572(x: *const api::accumulator::Reduction) -> *const (impl Clone + Copy + Eq + PartialEq + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
fn f573(x: *const api::accumulator::Row) -> *const (impl Clone + Copy + Default + Send + Sync + Unpin + bytemuck::Pod + bytemuck::Zeroable + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
fn f574(x: *const api::accumulator::State) -> *const (impl Clone + Copy + Eq + PartialEq + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
fn f575(x: *const api::accumulator::Ticket) -> *const (impl Clone + Copy + Eq + PartialEq + Send + Sync + Unpin + std::fmt::Debug + std::hash::Hash + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
fn f576(x: *const api::f16) -> *const (impl api::Float + ?Sized) { x }
fn f577(x: *const api::handle::Address) -> *const (impl Clone + Copy + Eq + PartialEq + Send + Sync + Unpin + std::fmt::Debug + std::hash::Hash + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
fn f578(x: *const api::handle::Declaration) -> *const (impl Clone + Copy + Default + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
fn f579(x: *const api::handle::Handle) -> *const (impl Clone + Copy + Eq + PartialEq + Send + Sync + Unpin + std::fmt::Debug + std::hash::Hash + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
fn f580(x: *const api::handle::Key) -> *const (impl Clone + Copy + Eq + Ord + PartialEq + PartialOrd + Send + Sync + Unpin + std::fmt::Debug + std::hash::Hash + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
fn f581(x: *const api::launch::Capacity) -> *const (impl Clone + Copy + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
fn f582(x: *const api::launch::Context) -> *const (impl Clone + Copy + Default + Eq + PartialEq + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
fn f583(x: *const api::launch::Form) -> *const (impl Clone + Copy + Eq + PartialEq + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
fn f584(x: *const api::launch::Placement) -> *const (impl Clone + Copy + Eq + PartialEq + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
fn f585(x: *const api::launch::RunId) -> *const (impl Clone + Copy + Default + Eq + Ord + PartialEq + PartialOrd + Send + Sync + Unpin + std::fmt::Debug + std::hash::Hash + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
fn f586(x: *const api::launch::Status) -> *const (impl Clone + Copy + Eq + PartialEq + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
fn f587(x: *const api::launch::Trainable) -> *const (impl Clone + Eq + PartialEq + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
fn f588(x: *const api::outfeed::Barrier) -> *const (impl Clone + Copy + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
fn f589(x: *const api::outfeed::Counters) -> *const (impl Clone + Copy + Default + Eq + PartialEq + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
fn f590(x: *const api::outfeed::Discard) -> *const (impl Clone + Copy + Send + Sync + Unpin + api::outfeed::Sink + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
fn f591(x: *const api::outfeed::Framed) -> *const (impl Clone + Copy + Eq + PartialEq + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
fn f592(x: *const api::outfeed::Sent) -> *const (impl Clone + Copy + Eq + PartialEq + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
fn f593(x: *const api::outfeed::State) -> *const (impl Clone + Copy + Eq + PartialEq + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
fn f594(x: *const api::outfeed::WhenFull) -> *const (impl Clone + Copy + Default + Eq + PartialEq + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
fn f595(x: *const api::program::Optionals) -> *const (impl Clone + Copy + Eq + PartialEq + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
fn f596(x: *const api::sync::SpinRawMutex) -> *const (impl Send + Sync + Unpin + api::sync::RawMutex + std::fmt::Debug + std::panic::UnwindSafe + ?Sized) { x }
fn f597(x: *const api::train::Coordinator<api::Fixed<4>>) -> *const (impl Send + Sync + Unpin + ?Sized) { x }
fn f598(x: *const api::train::Evaluation) -> *const (impl Clone + Copy + Eq + PartialEq + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
fn f599(x: *const api::train::Job) -> *const (impl Clone + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
fn f600(x: *const api::train::Memory) -> *const (impl Clone + Copy + Eq + PartialEq + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
fn f601(x: *const api::train::Needs) -> *const (impl Clone + Copy + Default + Eq + PartialEq + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
fn f602(x: *const api::train::Optimizer) -> *const (impl Clone + Copy + PartialEq + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
fn f603(x: *const api::train::Outcome) -> *const (impl Clone + Copy + PartialEq + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
fn f604(x: *const api::train::Position) -> *const (impl Clone + Copy + Default + PartialEq + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
fn f605(x: *const api::train::Progress) -> *const (impl Clone + Copy + PartialEq + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
#[cfg(not(feature = "alloc"))] fn f606(x: *const api::train::Report) -> *const (impl Clone + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
fn f607(x: *const api::train::Rows) -> *const (impl Clone + Iterator<Item = usize> + Send + Sync + Unpin + std::fmt::Debug + std::iter::ExactSizeIterator + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
fn f608(x: *const api::train::Settings) -> *const (impl Clone + Copy + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
fn f609(x: *const api::train::State) -> *const (impl Clone + Copy + Eq + PartialEq + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
fn f610(x: *const api::train::Task) -> *const (impl Clone + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
fn f611(x: *const api::train::WeightsHash) -> *const (impl Clone + Copy + Eq + PartialEq + Send + Sync + Unpin + std::fmt::Debug + std::fmt::Display + std::hash::Hash + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
fn f612(x: *const api::wire::ClientState) -> *const (impl Clone + Copy + Eq + PartialEq + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
fn f613(x: *const api::wire::Departure) -> *const (impl Clone + Copy + Default + PartialEq + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
fn f614(x: *const api::wire::Membership) -> *const (impl Clone + Copy + Default + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
fn f615(x: *const api::wire::Topics) -> *const (impl Clone + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
fn f616(x: *const f32) -> *const (impl api::Float + ?Sized) { x }
fn f617(x: *const f64) -> *const (impl api::Float + ?Sized) { x }
fn f618<'a, 't>(x: *const api::launch::Frame<'a, 't>) -> *const (impl Unpin + ?Sized) { x }
fn f619<'a, D>(x: *const api::wire::Client<'a, D>) -> *const (impl Send + ?Sized) where D: Send { x }
fn f620<'a, D>(x: *const api::wire::Client<'a, D>) -> *const (impl Sync + ?Sized) where D: Sync { x }
fn f621<'a, D>(x: *const api::wire::Client<'a, D>) -> *const (impl Unpin + ?Sized) where D: Unpin { x }
#[cfg(not(feature = "alloc"))] fn f622<'a, D>(x: *const api::wire::Client<'a, D>) -> *const (impl std::panic::RefUnwindSafe + ?Sized) where D: std::panic::RefUnwindSafe { x }
fn f623<'a, G, A>(x: *const api::accumulator::NamedGradient<'a, G>) -> *const (impl From<&'a A> + ?Sized) where A: AsRef<[(&'a str, G)]> + ?Sized { x }
fn f624<'a, G>(x: *const api::accumulator::NamedGradient<'a, G>) -> *const (impl Clone + ?Sized) where G: Clone { x }
fn f625<'a, G>(x: *const api::accumulator::NamedGradient<'a, G>) -> *const (impl Copy + ?Sized) where G: Copy { x }
fn f626<'a, G>(x: *const api::accumulator::NamedGradient<'a, G>) -> *const (impl Send + Sync + ?Sized) where G: Sync { x }
fn f627<'a, G>(x: *const api::accumulator::NamedGradient<'a, G>) -> *const (impl Unpin + ?Sized) { x }
fn f628<'a, G>(x: *const api::accumulator::NamedGradient<'a, G>) -> *const (impl std::fmt::Debug + ?Sized) where G: std::fmt::Debug { x }
fn f629<'a, G>(x: *const api::accumulator::NamedGradient<'a, G>) -> *const (impl std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) where G: std::panic::RefUnwindSafe { x }
fn f630<'a, M, B>(x: *const api::sync::Session<'a, M, B, api::Fixed<4>>) -> *const (impl Send + ?Sized) where M: api::sync::RawMutex, B: api::Buffer<Element = u8>, M: Send, B: Send { x }
fn f631<'a, M, B>(x: *const api::sync::Session<'a, M, B, api::Fixed<4>>) -> *const (impl Sync + ?Sized) where M: api::sync::RawMutex, B: api::Buffer<Element = u8>, M: Sync, B: Sync, B: Send { x }
fn f632<'a, M, B>(x: *const api::sync::Session<'a, M, B, api::Fixed<4>>) -> *const (impl Unpin + ?Sized) where M: api::sync::RawMutex, B: api::Buffer<Element = u8>, M: Unpin, B: Unpin { x }
fn f633<'a, M, K, S>(x: *const api::sync::Borrowed<'a, M, K, S>) -> *const (impl Unpin + ?Sized) where M: api::sync::RawMutex, K: api::accumulator::Sum, S: api::Tables, K: Unpin { x }
fn f634<'a, M, K, S>(x: *const api::sync::Borrowed<'a, M, K, S>) -> *const (impl std::fmt::Debug + ?Sized) where M: std::fmt::Debug + api::sync::RawMutex, K: std::fmt::Debug + api::accumulator::Sum, S: std::fmt::Debug + api::Tables { x }
fn f635<'a, M, K>(x: *const api::sync::Borrowed<'a, M, K, api::Fixed<4>>) -> *const (impl Send + ?Sized) where M: api::sync::RawMutex, K: api::accumulator::Sum, M: Send, K: Send, M: Sync { x }
fn f636<'a, M, K>(x: *const api::sync::Borrowed<'a, M, K, api::Fixed<4>>) -> *const (impl Sync + ?Sized) where M: api::sync::RawMutex, K: api::accumulator::Sum, M: Sync, K: Sync, K: Sync + Send { x }
fn f637<'a, T, A>(x: *const api::accumulator::Gradient<'a, T>) -> *const (impl From<&'a A> + ?Sized) where T: api::Float, A: AsRef<[T]> + ?Sized { x }
fn f638<'a, T, A>(x: *const api::accumulator::Values<'a, T>) -> *const (impl From<&'a A> + ?Sized) where T: api::Float, A: AsRef<[T]> + ?Sized { x }
fn f639<'a, T>(x: *const api::Data<'a, T>) -> *const (impl Clone + ?Sized) where T: Clone { x }
fn f640<'a, T>(x: *const api::Data<'a, T>) -> *const (impl From<&'a [T]> + Unpin + ?Sized) { x }
#[cfg(not(feature = "alloc"))] fn f641<'a, T>(x: *const api::Data<'a, T>) -> *const (impl Send + Sync + ?Sized) where T: Sync { x }
fn f642<'a, T>(x: *const api::Data<'a, T>) -> *const (impl std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) where T: std::panic::RefUnwindSafe { x }
fn f643<'a, T>(x: *const api::accumulator::Gradient<'a, T>) -> *const (impl Clone + ?Sized) where T: Clone { x }
fn f644<'a, T>(x: *const api::accumulator::Gradient<'a, T>) -> *const (impl Copy + ?Sized) where T: Copy { x }
fn f645<'a, T>(x: *const api::accumulator::Gradient<'a, T>) -> *const (impl From<api::accumulator::Values<'a, T>> + ?Sized) where T: api::Float { x }
fn f646<'a, T>(x: *const api::accumulator::Gradient<'a, T>) -> *const (impl Send + Sync + ?Sized) where T: Sync { x }
fn f647<'a, T>(x: *const api::accumulator::Gradient<'a, T>) -> *const (impl Unpin + ?Sized) { x }
fn f648<'a, T>(x: *const api::accumulator::Gradient<'a, T>) -> *const (impl std::fmt::Debug + ?Sized) where T: std::fmt::Debug { x }
fn f649<'a, T>(x: *const api::accumulator::Gradient<'a, T>) -> *const (impl std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) where T: std::panic::RefUnwindSafe { x }
fn f650<'a, T>(x: *const api::accumulator::SparseGradient<'a, T>) -> *const (impl Clone + ?Sized) where T: Clone { x }
fn f651<'a, T>(x: *const api::accumulator::SparseGradient<'a, T>) -> *const (impl Copy + ?Sized) where T: Copy { x }
fn f652<'a, T>(x: *const api::accumulator::SparseGradient<'a, T>) -> *const (impl Send + Sync + ?Sized) where T: Sync { x }
fn f653<'a, T>(x: *const api::accumulator::SparseGradient<'a, T>) -> *const (impl Unpin + ?Sized) { x }
fn f654<'a, T>(x: *const api::accumulator::SparseGradient<'a, T>) -> *const (impl std::fmt::Debug + ?Sized) where T: std::fmt::Debug { x }
fn f655<'a, T>(x: *const api::accumulator::SparseGradient<'a, T>) -> *const (impl std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) where T: std::panic::RefUnwindSafe { x }
fn f656<'a, T>(x: *const api::accumulator::Values<'a, T>) -> *const (impl Clone + ?Sized) where T: Clone { x }
fn f657<'a, T>(x: *const api::accumulator::Values<'a, T>) -> *const (impl Copy + ?Sized) where T: Copy { x }
fn f658<'a, T>(x: *const api::accumulator::Values<'a, T>) -> *const (impl Send + Sync + ?Sized) where T: Sync { x }
fn f659<'a, T>(x: *const api::accumulator::Values<'a, T>) -> *const (impl Unpin + ?Sized) { x }
fn f660<'a, T>(x: *const api::accumulator::Values<'a, T>) -> *const (impl std::fmt::Debug + ?Sized) where T: std::fmt::Debug { x }
fn f661<'a, T>(x: *const api::accumulator::Values<'a, T>) -> *const (impl std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) where T: std::panic::RefUnwindSafe { x }
fn f662<'a, X>(x: *const api::launch::Launch<'a, X>) -> *const (impl Clone + ?Sized) where X: Clone { x }
fn f663<'a, X>(x: *const api::launch::Launch<'a, X>) -> *const (impl Send + ?Sized) where X: Send { x }
fn f664<'a, X>(x: *const api::launch::Launch<'a, X>) -> *const (impl Sync + ?Sized) where X: Sync { x }
fn f665<'a, X>(x: *const api::launch::Launch<'a, X>) -> *const (impl Unpin + ?Sized) where X: Unpin { x }
fn f666<'a, X>(x: *const api::launch::Launch<'a, X>) -> *const (impl std::fmt::Debug + ?Sized) where X: std::fmt::Debug { x }
fn f667<'a, X>(x: *const api::launch::Launch<'a, X>) -> *const (impl std::panic::RefUnwindSafe + ?Sized) where X: std::panic::RefUnwindSafe { x }
fn f668<'a, X>(x: *const api::launch::Launch<'a, X>) -> *const (impl std::panic::UnwindSafe + ?Sized) where X: std::panic::UnwindSafe { x }
fn f669<'a>(x: *const api::View<'a>) -> *const (impl Clone + Copy + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
fn f670<'a>(x: *const api::ViewMut<'a>) -> *const (impl Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + ?Sized) { x }
fn f671<'a>(x: *const api::launch::Assignment<'a>) -> *const (impl Clone + Copy + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
fn f672<'a>(x: *const api::launch::Signature<'a>) -> *const (impl Clone + Copy + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
fn f673<'a>(x: *const api::outfeed::Item<'a>) -> *const (impl Clone + Copy + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
fn f674<'a>(x: *const api::program::Interpreter<'a>) -> *const (impl Clone + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
fn f675<'a>(x: *const api::program::Program<'a>) -> *const (impl Clone + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
fn f676<'a>(x: *const api::train::Checkpoint<'a>) -> *const (impl Clone + Copy + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
fn f677<'a>(x: *const api::train::Examples<'a>) -> *const (impl Clone + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
fn f678<'a>(x: *const api::train::Export<'a>) -> *const (impl Clone + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
fn f679<'a>(x: *const api::train::Scaling<'a>) -> *const (impl Clone + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
fn f680<'a>(x: *const api::train::StoredExamples<'a>) -> *const (impl Clone + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
fn f681<'a>(x: *const api::wire::Plan<'a>) -> *const (impl Clone + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
fn f682<'any, D>(x: *const &'any D) -> *const (impl api::train::Dataset + ?Sized) where D: api::train::Dataset + ?Sized { x }
fn f683<'any, D>(x: *const api::wire::Client<'any, D>) -> *const (impl std::fmt::Debug + ?Sized) where D: api::train::Dataset { x }
fn f684<'any, M, B, S>(x: *const api::sync::Session<'any, M, B, S>) -> *const (impl std::fmt::Debug + ?Sized) where M: api::sync::RawMutex, B: api::Buffer<Element = u8>, S: api::Tables { x }
fn f685<'any, M, K, S>(x: *const api::sync::Borrowed<'any, M, K, S>) -> *const (impl std::ops::Deref<Target = api::accumulator::Round<K>> + ?Sized) where M: api::sync::RawMutex, K: api::accumulator::Sum, S: api::Tables { x }
fn f686<'any, T>(x: *const &'any mut [T]) -> *const (impl api::Buffer<Element = T> + ?Sized) { x }
#[cfg(not(feature = "alloc"))] fn f687<'any, T>(x: *const api::Data<'any, T>) -> *const (impl std::fmt::Debug + std::ops::Deref<Target = [T]> + ?Sized) { x }
fn f688<'any>(x: *const api::launch::Frame<'any, 'any>) -> *const (impl std::fmt::Debug + ?Sized) { x }
fn f689<'any>(x: *const api::program::Interpreter<'any>) -> *const (impl api::launch::Executable + ?Sized) { x }
fn f690<'any>(x: *const api::program::Program<'any>) -> *const (impl std::fmt::Display + ?Sized) { x }
fn f691<'any>(x: *const api::train::Examples<'any>) -> *const (impl api::train::Dataset + ?Sized) { x }
fn f692<A, B>(x: *const (A, B)) -> *const (impl api::accumulator::Sum + ?Sized) where A: api::accumulator::Sum, B: api::accumulator::Sum { x }
fn f693<B, R>(x: *const api::accumulator::Sparse<B, R>) -> *const (impl Clone + ?Sized) where B: Clone, R: Clone { x }
fn f694<B, R>(x: *const api::accumulator::Sparse<B, R>) -> *const (impl Send + ?Sized) where B: Send, R: Send { x }
fn f695<B, R>(x: *const api::accumulator::Sparse<B, R>) -> *const (impl Sync + ?Sized) where B: Sync, R: Sync { x }
fn f696<B, R>(x: *const api::accumulator::Sparse<B, R>) -> *const (impl Unpin + ?Sized) where B: Unpin, R: Unpin { x }
fn f697<B, R>(x: *const api::accumulator::Sparse<B, R>) -> *const (impl std::fmt::Debug + ?Sized) where B: std::fmt::Debug, R: std::fmt::Debug { x }
fn f698<B, R>(x: *const api::accumulator::Sparse<B, R>) -> *const (impl std::panic::RefUnwindSafe + ?Sized) where B: std::panic::RefUnwindSafe, R: std::panic::RefUnwindSafe { x }
fn f699<B, R>(x: *const api::accumulator::Sparse<B, R>) -> *const (impl std::panic::UnwindSafe + ?Sized) where B: std::panic::UnwindSafe, R: std::panic::UnwindSafe { x }
fn f700<B, S>(x: *const api::outfeed::Outfeed<B, S>) -> *const (impl api::sync::Machine<Tables = S> + ?Sized) where B: api::Buffer<Element = u8>, S: api::Tables { x }
fn f701<B, S>(x: *const api::outfeed::Outfeed<B, S>) -> *const (impl std::fmt::Debug + ?Sized) where S: api::Tables { x }
fn f702<B>(x: *const api::accumulator::Dense<B>) -> *const (impl Clone + ?Sized) where B: Clone { x }
fn f703<B>(x: *const api::accumulator::Dense<B>) -> *const (impl Send + ?Sized) where B: Send { x }
fn f704<B>(x: *const api::accumulator::Dense<B>) -> *const (impl Sync + ?Sized) where B: Sync { x }
fn f705<B>(x: *const api::accumulator::Dense<B>) -> *const (impl Unpin + ?Sized) where B: Unpin { x }
fn f706<B>(x: *const api::accumulator::Dense<B>) -> *const (impl std::fmt::Debug + ?Sized) where B: std::fmt::Debug { x }
fn f707<B>(x: *const api::accumulator::Dense<B>) -> *const (impl std::panic::RefUnwindSafe + ?Sized) where B: std::panic::RefUnwindSafe { x }
fn f708<B>(x: *const api::accumulator::Dense<B>) -> *const (impl std::panic::UnwindSafe + ?Sized) where B: std::panic::UnwindSafe { x }
fn f709<B>(x: *const api::outfeed::Outfeed<B, api::Fixed<4>>) -> *const (impl Send + ?Sized) where B: Send { x }
fn f710<B>(x: *const api::outfeed::Outfeed<B, api::Fixed<4>>) -> *const (impl Sync + ?Sized) where B: Sync { x }
fn f711<B>(x: *const api::outfeed::Outfeed<B, api::Fixed<4>>) -> *const (impl Unpin + ?Sized) where B: Unpin { x }
fn f712<E, D, const PARTS: u32>(x: *const api::train::Worker<E, D, PARTS>) -> *const (impl Send + ?Sized) where E: Send, D: Send { x }
fn f713<E, D, const PARTS: u32>(x: *const api::train::Worker<E, D, PARTS>) -> *const (impl Sync + ?Sized) where E: Sync, D: Sync { x }
fn f714<E, D, const PARTS: u32>(x: *const api::train::Worker<E, D, PARTS>) -> *const (impl Unpin + ?Sized) where E: Unpin, D: Unpin { x }
fn f715<E, D, const PARTS: u32>(x: *const api::train::Worker<E, D, PARTS>) -> *const (impl std::fmt::Debug + ?Sized) where E: std::fmt::Debug, D: std::fmt::Debug { x }
#[cfg(not(feature = "alloc"))] fn f716<E, D, const PARTS: u32>(x: *const api::train::Worker<E, D, PARTS>) -> *const (impl std::panic::RefUnwindSafe + ?Sized) where E: std::panic::RefUnwindSafe, D: std::panic::RefUnwindSafe { x }
#[cfg(not(feature = "alloc"))] fn f717<E, D, const PARTS: u32>(x: *const api::train::Worker<E, D, PARTS>) -> *const (impl std::panic::UnwindSafe + ?Sized) where E: std::panic::UnwindSafe, D: std::panic::UnwindSafe { x }
fn f718<F>(x: *const F) -> *const (impl api::outfeed::Sink + ?Sized) where F: FnMut(u32, &[api::View<'_>]) -> api::Result<api::outfeed::Sent> { x }
fn f719<K, S>(x: *const api::accumulator::Accumulator<K, S>) -> *const (impl api::sync::Machine<Tables = S> + ?Sized) where K: api::accumulator::Sum, S: api::Tables { x }
fn f720<K, S>(x: *const api::accumulator::Accumulator<K, S>) -> *const (impl std::fmt::Debug + ?Sized) where S: api::Tables { x }
fn f721<K>(x: *const api::accumulator::Accumulator<K, api::Fixed<4>>) -> *const (impl Send + ?Sized) where K: Send { x }
fn f722<K>(x: *const api::accumulator::Accumulator<K, api::Fixed<4>>) -> *const (impl Sync + ?Sized) where K: Sync { x }
fn f723<K>(x: *const api::accumulator::Accumulator<K, api::Fixed<4>>) -> *const (impl Unpin + ?Sized) where K: Unpin { x }
fn f724<K>(x: *const api::accumulator::Round<K>) -> *const (impl Send + ?Sized) where K: Send { x }
fn f725<K>(x: *const api::accumulator::Round<K>) -> *const (impl Sync + ?Sized) where K: Sync { x }
fn f726<K>(x: *const api::accumulator::Round<K>) -> *const (impl Unpin + ?Sized) where K: Unpin { x }
fn f727<K>(x: *const api::accumulator::Round<K>) -> *const (impl std::fmt::Debug + ?Sized) where K: std::fmt::Debug { x }
fn f728<K>(x: *const api::accumulator::Round<K>) -> *const (impl std::ops::Deref<Target = K> + ?Sized) { x }
fn f729<K>(x: *const api::accumulator::Round<K>) -> *const (impl std::panic::RefUnwindSafe + ?Sized) where K: std::panic::RefUnwindSafe { x }
fn f730<K>(x: *const api::accumulator::Round<K>) -> *const (impl std::panic::UnwindSafe + ?Sized) where K: std::panic::UnwindSafe { x }
fn f731<K>(x: *const api::accumulator::Take<K>) -> *const (impl Send + ?Sized) where K: Send { x }
fn f732<K>(x: *const api::accumulator::Take<K>) -> *const (impl Sync + ?Sized) where K: Sync { x }
fn f733<K>(x: *const api::accumulator::Take<K>) -> *const (impl Unpin + ?Sized) where K: Unpin { x }
fn f734<K>(x: *const api::accumulator::Take<K>) -> *const (impl std::fmt::Debug + ?Sized) where K: std::fmt::Debug { x }
fn f735<K>(x: *const api::accumulator::Take<K>) -> *const (impl std::panic::RefUnwindSafe + ?Sized) where K: std::panic::RefUnwindSafe { x }
fn f736<K>(x: *const api::accumulator::Take<K>) -> *const (impl std::panic::UnwindSafe + ?Sized) where K: std::panic::UnwindSafe { x }
fn f737<L>(x: *const api::accumulator::Named<L>) -> *const (impl Clone + ?Sized) where L: Clone { x }
fn f738<L>(x: *const api::accumulator::Named<L>) -> *const (impl Default + ?Sized) where L: Default { x }
fn f739<L>(x: *const api::accumulator::Named<L>) -> *const (impl Send + ?Sized) where L: Send { x }
fn f740<L>(x: *const api::accumulator::Named<L>) -> *const (impl Sync + ?Sized) where L: Sync { x }
fn f741<L>(x: *const api::accumulator::Named<L>) -> *const (impl Unpin + ?Sized) where L: Unpin { x }
fn f742<L>(x: *const api::accumulator::Named<L>) -> *const (impl std::fmt::Debug + ?Sized) where L: std::fmt::Debug { x }
fn f743<L>(x: *const api::accumulator::Named<L>) -> *const (impl std::panic::RefUnwindSafe + ?Sized) where L: std::panic::RefUnwindSafe { x }
fn f744<L>(x: *const api::accumulator::Named<L>) -> *const (impl std::panic::UnwindSafe + ?Sized) where L: std::panic::UnwindSafe { x }
fn f745<M, T>(x: *const api::sync::Shared<M, T>) -> *const (impl Send + ?Sized) where M: api::sync::RawMutex, T: api::sync::Machine, M: Send, T: Send, T: api::sync::Machine<Tables = api::Fixed<4>> { x }
fn f746<M, T>(x: *const api::sync::Shared<M, T>) -> *const (impl Sync + ?Sized) where M: api::sync::RawMutex, T: api::sync::Machine, M: Sync, T: Sync, T: api::sync::Machine<Tables = api::Fixed<4>>, T: Send { x }
fn f747<M, T>(x: *const api::sync::Shared<M, T>) -> *const (impl Unpin + ?Sized) where M: api::sync::RawMutex, T: api::sync::Machine, M: Unpin, T: Unpin, T: api::sync::Machine<Tables = api::Fixed<4>> { x }
fn f748<M, T>(x: *const api::sync::Shared<M, T>) -> *const (impl std::fmt::Debug + ?Sized) where M: api::sync::RawMutex, T: api::sync::Machine { x }
fn f749<S>(x: *const api::train::Coordinator<S>) -> *const (impl api::sync::Machine<Tables = <S as api::Tables>::Short> + std::fmt::Debug + ?Sized) where S: api::Tables { x }
fn f750<T, B, R>(x: *const api::accumulator::Sparse<B, R>) -> *const (impl api::accumulator::Sum + ?Sized) where T: api::Float, B: api::Buffer<Element = T>, R: api::Buffer<Element = api::accumulator::Row> { x }
fn f751<T, B>(x: *const api::accumulator::Dense<B>) -> *const (impl api::accumulator::Sum + ?Sized) where T: api::Float, B: api::Buffer<Element = T> { x }
fn f752<T, const N: usize>(x: *const [T; N]) -> *const (impl api::Buffer<Element = T> + ?Sized) { x }
fn f753<T>(x: *const api::Error) -> *const (impl From<api::Refused<T>> + ?Sized) { x }
fn f754<T>(x: *const api::Refused<T>) -> *const (impl Send + ?Sized) where T: Send { x }
fn f755<T>(x: *const api::Refused<T>) -> *const (impl Sync + ?Sized) where T: Sync { x }
fn f756<T>(x: *const api::Refused<T>) -> *const (impl Unpin + ?Sized) where T: Unpin { x }
fn f757<T>(x: *const api::Refused<T>) -> *const (impl std::error::Error + std::fmt::Debug + std::fmt::Display + ?Sized) { x }
#[cfg(not(feature = "alloc"))] fn f758<T>(x: *const api::Refused<T>) -> *const (impl std::panic::RefUnwindSafe + ?Sized) where T: std::panic::RefUnwindSafe { x }
#[cfg(not(feature = "alloc"))] fn f759<T>(x: *const api::Refused<T>) -> *const (impl std::panic::UnwindSafe + ?Sized) where T: std::panic::UnwindSafe { x }
fn f760<V, S>(x: *const api::handle::Handles<V, S>) -> *const (impl api::sync::HoldsHandles<Value = V> + api::sync::Machine<Tables = S> + std::fmt::Debug + ?Sized) where S: api::Tables { x }
fn f761<V, S>(x: *const api::handle::Store<V, S>) -> *const (impl std::fmt::Debug + ?Sized) where S: api::Tables { x }
fn f762<V, X, S>(x: *const api::launch::Launcher<V, X, S>) -> *const (impl api::sync::HoldsHandles<Value = V> + api::sync::Machine<Tables = S> + std::fmt::Debug + ?Sized) where S: api::Tables { x }
fn f763<V, X>(x: *const api::launch::Launcher<V, X, api::Fixed<4>>) -> *const (impl Send + ?Sized) where V: Send, X: Send { x }
fn f764<V, X>(x: *const api::launch::Launcher<V, X, api::Fixed<4>>) -> *const (impl Sync + ?Sized) where V: Sync, X: Sync { x }
fn f765<V, X>(x: *const api::launch::Launcher<V, X, api::Fixed<4>>) -> *const (impl Unpin + ?Sized) where V: Unpin, X: Unpin { x }
fn f766<V>(x: *const api::handle::Handles<V, api::Fixed<4>>) -> *const (impl Send + ?Sized) where V: Send { x }
fn f767<V>(x: *const api::handle::Handles<V, api::Fixed<4>>) -> *const (impl Sync + ?Sized) where V: Sync { x }
fn f768<V>(x: *const api::handle::Handles<V, api::Fixed<4>>) -> *const (impl Unpin + ?Sized) where V: Unpin { x }
fn f769<V>(x: *const api::handle::Handles<V>) -> *const (impl Default + ?Sized) { x }
fn f770<V>(x: *const api::handle::Store<V, api::Fixed<4>>) -> *const (impl Send + ?Sized) where V: Send { x }
fn f771<V>(x: *const api::handle::Store<V, api::Fixed<4>>) -> *const (impl Sync + ?Sized) where V: Sync { x }
fn f772<V>(x: *const api::handle::Store<V, api::Fixed<4>>) -> *const (impl Unpin + ?Sized) where V: Unpin { x }
fn f773<const N: usize, const SHORT: usize>(x: *const api::Fixed<N, SHORT>) -> *const (impl Send + Sync + Unpin + api::Tables<Short = api::Fixed<SHORT>> + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
fn f774<const RANK: usize>(x: *const api::Shape) -> *const (impl From<[usize; RANK]> + ?Sized) { x }
#[cfg(feature = "alloc")] fn f775(code: api::Code, cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> api::Error { <api::Error>::with_cause(code, cause) }
#[cfg(feature = "alloc")] fn f776(x: &api::Heap) { let api::Heap = x; }
#[cfg(feature = "alloc")] fn f777<K>(sum: K, takes: usize, senders: usize) -> api::accumulator::Accumulator<K, api::Heap> { <api::accumulator::Accumulator<K, api::Heap>>::with_capacity(sum, takes, senders) }
#[cfg(feature = "alloc")] fn f778<V>(handles: usize) -> api::handle::Handles<V, api::Heap> { <api::handle::Handles<V, api::Heap>>::with_capacity(handles) }
#[cfg(feature = "alloc")] fn f779<V>(context: u64, values: usize) -> api::handle::Store<V, api::Heap> { <api::handle::Store<V, api::Heap>>::with_capacity(context, values) }
#[cfg(feature = "alloc")] fn f780<V, X>(local: std::ops::Range<u32>, capacity: api::launch::Capacity) -> api::launch::Launcher<V, X, api::Heap> { <api::launch::Launcher<V, X, api::Heap>>::with_capacity(local, capacity) }
#[cfg(feature = "alloc")] fn f781<B>(buffer: B, devices: usize, arrays: usize) -> api::outfeed::Outfeed<B, api::Heap> { <api::outfeed::Outfeed<B, api::Heap>>::with_capacity(buffer, devices, arrays) }
#[cfg(feature = "alloc")] fn f782(x: &api::program::Builder) { let api::program::Builder { .. } = x; }
#[cfg(feature = "alloc")] fn f783(x0: &mut api::program::Builder, a: api::program::Value, b: api::program::Value) -> api::Result<api::program::Value> { <api::program::Builder>::add(x0, a, b) }
#[cfg(feature = "alloc")] fn f784(x0: &mut api::program::Builder, a: api::program::Value, b: api::program::Value) -> api::Result<api::program::Value> { <api::program::Builder>::sub(x0, a, b) }
#[cfg(feature = "alloc")] fn f785(x0: &mut api::program::Builder, a: api::program::Value, b: api::program::Value) -> api::Result<api::program::Value> { <api::program::Builder>::mul(x0, a, b) }
#[cfg(feature = "alloc")] fn f786(x0: &mut api::program::Builder, a: api::program::Value, b: api::program::Value) -> api::Result<api::program::Value> { <api::program::Builder>::div(x0, a, b) }
#[cfg(feature = "alloc")] fn f787(x0: &mut api::program::Builder, a: api::program::Value, b: api::program::Value) -> api::Result<api::program::Value> { <api::program::Builder>::maximum(x0, a, b) }
#[cfg(feature = "alloc")] fn f788(x0: &mut api::program::Builder, a: api::program::Value, b: api::program::Value) -> api::Result<api::program::Value> { <api::program::Builder>::greater(x0, a, b) }
#[cfg(feature = "alloc")] fn f789(x0: &mut api::program::Builder, mask: api::program::Value, a: api::program::Value, b: api::program::Value) -> api::Result<api::program::Value> { <api::program::Builder>::select(x0, mask, a, b) }
#[cfg(feature = "alloc")] fn f790(x0: &mut api::program::Builder, x: api::program::Value) -> api::Result<api::program::Value> { <api::program::Builder>::neg(x0, x) }
#[cfg(feature = "alloc")] fn f791(x0: &mut api::program::Builder, x: api::program::Value) -> api::Result<api::program::Value> { <api::program::Builder>::exp(x0, x) }
#[cfg(feature = "alloc")] fn f792(x0: &mut api::program::Builder, x: api::program::Value) -> api::Result<api::program::Value> { <api::program::Builder>::log(x0, x) }
#[cfg(feature = "alloc")] fn f793(x0: &mut api::program::Builder, x: api::program::Value) -> api::Result<api::program::Value> { <api::program::Builder>::sqrt(x0, x) }
#[cfg(feature = "alloc")] fn f794(x0: &mut api::program::Builder, x: api::program::Value) -> api::Result<api::program::Value> { <api::program::Builder>::tanh(x0, x) }
#[cfg(feature = "alloc")] fn f795(x0: &mut api::program::Builder, x: api::program::Value) -> api::Result<api::program::Value> { <api::program::Builder>::sigmoid(x0, x) }
#[cfg(feature = "alloc")] fn f796(x0: &mut api::program::Builder, x: api::program::Value) -> api::Result<api::program::Value> { <api::program::Builder>::relu(x0, x) }
#[cfg(feature = "alloc")] fn f797(x0: &mut api::program::Builder, x: api::program::Value, dtype: api::DType) -> api::Result<api::program::Value> { <api::program::Builder>::cast(x0, x, dtype) }
#[cfg(feature = "alloc")] fn f798(x0: &mut api::program::Builder, a: api::program::Value, b: api::program::Value) -> api::Result<api::program::Value> { <api::program::Builder>::matmul(x0, a, b) }
#[cfg(feature = "alloc")] fn f799(x0: &mut api::program::Builder, a: api::program::Value, transpose_a: bool, b: api::program::Value, transpose_b: bool) -> api::Result<api::program::Value> { <api::program::Builder>::matmul_transposed(x0, a, transpose_a, b, transpose_b) }
#[cfg(feature = "alloc")] fn f800(x0: &mut api::program::Builder, x: api::program::Value, axes: &[usize], keep_dims: bool) -> api::Result<api::program::Value> { <api::program::Builder>::reduce_sum(x0, x, axes, keep_dims) }
#[cfg(feature = "alloc")] fn f801(x0: &mut api::program::Builder, x: api::program::Value, axes: &[usize], keep_dims: bool) -> api::Result<api::program::Value> { <api::program::Builder>::reduce_max(x0, x, axes, keep_dims) }
#[cfg(feature = "alloc")] fn f802(x0: &mut api::program::Builder, x: api::program::Value, axes: &[usize], keep_dims: bool) -> api::Result<api::program::Value> { <api::program::Builder>::reduce_mean(x0, x, axes, keep_dims) }
#[cfg(feature = "alloc")] fn f803(x0: &mut api::program::Builder, x: api::program::Value) -> api::Result<api::program::Value> { <api::program::Builder>::softmax(x0, x) }
#[cfg(feature = "alloc")] fn f804(x0: &mut api::program::Builder, logits: api::program::Value, classes: api::program::Value) -> api::Result<api::program::Value> { <api::program::Builder>::softmax_cross_entropy(x0, logits, classes) }
#[cfg(feature = "alloc")] fn f805(x0: &mut api::program::Builder, x: api::program::Value, shape: impl Into<api::Shape>) -> api::Result<api::program::Value> { <api::program::Builder>::reshape(x0, x, shape) }
#[cfg(feature = "alloc")] fn f806(x0: &mut api::program::Builder, x: api::program::Value) -> api::Result<api::program::Value> { <api::program::Builder>::stop_gradient(x0, x) }
#[cfg(feature = "alloc")] fn f807(x0: &mut api::program::Builder, x: api::program::Value, axes: &[usize]) -> api::Result<api::program::Value> { <api::program::Builder>::transpose(x0, x, axes) }
#[cfg(feature = "alloc")] fn f808(x0: &mut api::program::Builder, x: api::program::Value, begin: &[usize], size: impl Into<api::Shape>) -> api::Result<api::program::Value> { <api::program::Builder>::slice(x0, x, begin, size) }
#[cfg(feature = "alloc")] fn f809(x0: &mut api::program::Builder, parts: &[api::program::Value], axis: usize) -> api::Result<api::program::Value> { <api::program::Builder>::concat(x0, parts, axis) }
#[cfg(feature = "alloc")] fn f810(x0: &mut api::program::Builder, table: api::program::Value, indices: api::program::Value) -> api::Result<api::program::Value> { <api::program::Builder>::gather(x0, table, indices) }
#[cfg(feature = "alloc")] fn f811(x0: &api::program::Builder, inputs: &[api::program::Value], outputs: &[api::program::Value]) -> api::Result<api::program::Program<'static>> { <api::program::Builder>::compile(x0, inputs, outputs) }
#[cfg(feature = "alloc")] fn f812(x0: &api::program::Builder, inputs: &[api::program::Value], outputs: &[api::program::Value]) -> api::Result<api::program::Program<'static>> { <api::program::Builder>::compile_prediction(x0, inputs, outputs) }
#[cfg(feature = "alloc")] fn f813<R>(x0: &mut api::program::Builder, predicate: api::program::Value, then: impl FnMut(&mut api::program::Builder) -> api::Result<R>, otherwise: impl FnMut(&mut api::program::Builder) -> api::Result<R>) -> api::Result<R> where R: AsMut<[api::program::Value]> { <api::program::Builder>::cond::<R>(x0, predicate, then, otherwise) }
#[cfg(feature = "alloc")] fn f814<R>(x0: &mut api::program::Builder, index: api::program::Value, count: usize, branch: impl FnMut(&mut api::program::Builder, usize) -> api::Result<R>) -> api::Result<R> where R: AsMut<[api::program::Value]> { <api::program::Builder>::case::<R>(x0, index, count, branch) }
#[cfg(feature = "alloc")] fn f815(x0: &mut api::program::Builder, loss: api::program::Value, values: &[api::program::Value]) -> api::Result<Vec<Option<api::program::Gradient>>> { <api::program::Builder>::gradients(x0, loss, values) }
#[cfg(feature = "alloc")] fn f816(x0: &mut api::program::Builder, name: &str, x: api::program::Value, units: usize) -> api::Result<api::program::Value> { <api::program::Builder>::dense(x0, name, x, units) }
#[cfg(feature = "alloc")] fn f817(x0: &mut api::program::Builder, name: &str, x: api::program::Value, size: usize, channels: usize) -> api::Result<api::program::Value> { <api::program::Builder>::conv(x0, name, x, size, channels) }
#[cfg(feature = "alloc")] fn f818(x0: &mut api::program::Builder, x: api::program::Value, size: usize) -> api::Result<api::program::Value> { <api::program::Builder>::pool(x0, x, size) }
#[cfg(feature = "alloc")] fn f819(x0: &mut api::program::Builder, x: api::program::Value) -> api::Result<api::program::Value> { <api::program::Builder>::flatten(x0, x) }
#[cfg(feature = "alloc")] fn f820(x0: &mut api::program::Builder, name: &str, ids: api::program::Value, rows: usize, width: usize) -> api::Result<api::program::Value> { <api::program::Builder>::embedding(x0, name, ids, rows, width) }
#[cfg(feature = "alloc")] fn f821(x0: &mut api::program::Builder, x: api::program::Value, rate: f32) -> api::Result<api::program::Value> { <api::program::Builder>::dropout(x0, x, rate) }
#[cfg(feature = "alloc")] fn f822(x0: &mut api::program::Builder, logits: api::program::Value, classes: api::program::Value) -> api::Result<api::program::Value> { <api::program::Builder>::cross_entropy_loss(x0, logits, classes) }
#[cfg(feature = "alloc")] fn f823(x0: &mut api::program::Builder, predicted: api::program::Value, actual: api::program::Value) -> api::Result<api::program::Value> { <api::program::Builder>::squared_error_loss(x0, predicted, actual) }
#[cfg(feature = "alloc")] fn f824(x0: &api::program::Builder, inputs: &[api::program::Value], loss: api::program::Value) -> api::Result<api::program::Program<'static>> { <api::program::Builder>::compile_training(x0, inputs, loss) }
#[cfg(feature = "alloc")] fn f825(x0: &mut api::program::Builder, images: api::program::Value, filter: api::program::Value, strides: [usize; 2], padding: api::program::Padding) -> api::Result<api::program::Value> { <api::program::Builder>::conv2d(x0, images, filter, strides, padding) }
#[cfg(feature = "alloc")] fn f826(x0: &mut api::program::Builder, images: api::program::Value, window: [usize; 2], strides: [usize; 2], padding: api::program::Padding) -> api::Result<api::program::Value> { <api::program::Builder>::max_pool(x0, images, window, strides, padding) }
#[cfg(feature = "alloc")] fn f827(optionals: api::program::Optionals) -> api::program::Builder { <api::program::Builder>::new(optionals) }
#[cfg(feature = "alloc")] fn f828(x0: &api::program::Builder) -> api::program::Optionals { <api::program::Builder>::optionals(x0) }
#[cfg(feature = "alloc")] fn f829(x0: &mut api::program::Builder, optionals: api::program::Optionals) { <api::program::Builder>::set_optionals(x0, optionals) }
#[cfg(feature = "alloc")] fn f830(x0: &mut api::program::Builder, optionals: api::program::Optionals) { <api::program::Builder>::set_optionals_globally(x0, optionals) }
#[cfg(feature = "alloc")] fn f831(x0: &mut api::program::Builder, ty: api::TensorType) -> api::Result<api::program::Value> { <api::program::Builder>::input(x0, ty) }
#[cfg(feature = "alloc")] fn f832(x0: &mut api::program::Builder, name: &str, shape: impl Into<api::Shape>, init: api::program::Init) -> api::Result<api::program::Value> { <api::program::Builder>::parameter(x0, name, shape, init) }
#[cfg(feature = "alloc")] fn f833(x0: &mut api::program::Builder, name: &str) -> api::Result<()> { <api::program::Builder>::freeze(x0, name) }
#[cfg(feature = "alloc")] fn f834<'this>(x0: &'this api::program::Builder) -> &'this api::program::Parameters { <api::program::Builder>::parameters(x0) }
#[cfg(feature = "alloc")] fn f835(x0: &api::program::Builder, value: api::program::Value) -> api::Result<api::TensorType> { <api::program::Builder>::ty(x0, value) }
#[cfg(feature = "alloc")] fn f836(x0: &mut api::program::Builder, tensor: api::View<'_>) -> api::Result<api::program::Value> { <api::program::Builder>::constant(x0, tensor) }
#[cfg(feature = "alloc")] fn f837(x0: &mut api::program::Builder, shape: impl Into<api::Shape>, value: f32) -> api::Result<api::program::Value> { <api::program::Builder>::fill(x0, shape, value) }
#[cfg(feature = "alloc")] fn f838(x0: &mut api::program::Builder, consumer: u32, value: api::program::Value) -> api::Result<()> { <api::program::Builder>::outfeed(x0, consumer, value) }
#[cfg(feature = "alloc")] fn f839(x: &api::program::Gradient) { let api::program::Gradient { value, present, .. } = x; let _: *const api::program::Value = value; let _: *const Option<api::program::Value> = present; }
#[cfg(feature = "alloc")] fn f840(x: &api::program::Init) { match x { api::program::Init::Constant(_0) => { let _: *const f32 = _0; } api::program::Init::Uniform(_0) => { let _: *const f32 = _0; } api::program::Init::Glorot => { } api::program::Init::Stored => { } _ => {} } }
#[cfg(feature = "alloc")] fn f841(x: &api::program::Padding) { match x { api::program::Padding::Valid => { } api::program::Padding::Same => { } _ => {} } }
#[cfg(feature = "alloc")] const _: () = assert!(api::program::Padding::Valid as i64 == 0);
#[cfg(feature = "alloc")] const _: () = assert!(api::program::Padding::Same as i64 == 1);
#[cfg(feature = "alloc")] fn f844(x: &api::program::Parameter) { let api::program::Parameter { name, shape, range, .. } = x; let _: *const String = name; let _: *const api::Shape = shape; let _: *const std::ops::Range<usize> = range; }
#[cfg(feature = "alloc")] fn f845(x: &api::program::Parameters) { let api::program::Parameters { .. } = x; }
#[cfg(feature = "alloc")] fn f846() -> api::program::Parameters { <api::program::Parameters>::new() }
#[cfg(feature = "alloc")] fn f847(x0: &mut api::program::Parameters, name: &str, shape: impl Into<api::Shape>, init: api::program::Init) -> api::Result<()> { <api::program::Parameters>::add(x0, name, shape, init) }
#[cfg(feature = "alloc")] fn f848(x0: &api::program::Parameters) -> usize { <api::program::Parameters>::elements(x0) }
#[cfg(feature = "alloc")] fn f849<'this>(x0: &'this api::program::Parameters) -> std::slice::Iter<'this, api::program::Parameter> { <api::program::Parameters>::iter(x0) }
#[cfg(feature = "alloc")] fn f850<'this>(x0: &'this api::program::Parameters, name: &str) -> Option<&'this api::program::Parameter> { <api::program::Parameters>::get(x0, name) }
#[cfg(feature = "alloc")] fn f851(x0: &api::program::Parameters, seed: u64, weights: &mut [f32]) -> api::Result<()> { <api::program::Parameters>::initialise(x0, seed, weights) }
#[cfg(feature = "alloc")] fn f852(x: &api::program::Value) { let api::program::Value { .. } = x; }
#[cfg(feature = "alloc")] fn f853<M>(job: api::train::Job, when_full: api::outfeed::WhenFull) -> api::Result<api::sync::Session<'static, M, Vec<u8>, api::Heap>> where M: api::sync::RawMutex { <api::sync::Session<'static, M, Vec<u8>, api::Heap>>::allocate(job, when_full) }
#[cfg(feature = "alloc")] fn f854<M, T>(machine: T, waiters: usize) -> api::sync::Shared<M, T> where M: api::sync::RawMutex, T: api::sync::Machine<Tables = api::Heap> { <api::sync::Shared<M, T>>::with_waiters(machine, waiters) }
#[cfg(feature = "alloc")] fn f855<'a>(x0: &api::train::Examples<'a>) -> api::train::Scaling<'static> { <api::train::Examples<'a>>::standard_scaling(x0) }
#[cfg(feature = "alloc")] fn f856<'a>(x: &api::train::ExportWriter<'a>) { let api::train::ExportWriter { .. } = x; }
#[cfg(feature = "alloc")] fn f857<'a>(training: &'a api::program::Program<'a>, settings: api::train::Settings) -> api::train::ExportWriter<'a> { <api::train::ExportWriter<'a>>::new(training, settings) }
#[cfg(feature = "alloc")] fn f858<'a>(x0: api::train::ExportWriter<'a>, prediction: &'a api::program::Program<'a>) -> api::train::ExportWriter<'a> { <api::train::ExportWriter<'a>>::prediction(x0, prediction) }
#[cfg(feature = "alloc")] fn f859<'a>(x0: api::train::ExportWriter<'a>, scaling: &'a api::train::Scaling<'a>) -> api::train::ExportWriter<'a> { <api::train::ExportWriter<'a>>::scaling(x0, scaling) }
#[cfg(feature = "alloc")] fn f860<'a>(x0: api::train::ExportWriter<'a>, weights: &'a [f32]) -> api::train::ExportWriter<'a> { <api::train::ExportWriter<'a>>::weights(x0, weights) }
#[cfg(feature = "alloc")] fn f861<'a>(x0: api::train::ExportWriter<'a>, job: &api::train::Job) -> api::train::ExportWriter<'a> { <api::train::ExportWriter<'a>>::planned(x0, job) }
#[cfg(feature = "alloc")] fn f862<'a>(x0: &api::train::ExportWriter<'a>) -> api::Result<Vec<u8>> { <api::train::ExportWriter<'a>>::encode(x0) }
#[cfg(feature = "alloc")] fn f863(x: &api::train::Model) { let api::train::Model { .. } = x; }
#[cfg(feature = "alloc")] fn f864(graph: &api::program::Builder, features: &[api::program::Value], targets: &[api::program::Value], prediction: api::program::Value, loss: api::program::Value) -> api::Result<api::train::Model> { <api::train::Model>::new(graph, features, targets, prediction, loss) }
#[cfg(feature = "alloc")] fn f865(parameters: api::program::Parameters, training: api::program::Program<'static>, prediction: api::program::Program<'static>) -> api::Result<api::train::Model> { <api::train::Model>::from_programs(parameters, training, prediction) }
#[cfg(feature = "alloc")] fn f866(graph: api::program::Builder, features: api::program::Value, logits: api::program::Value) -> api::Result<api::train::Model> { <api::train::Model>::classifier(graph, features, logits) }
#[cfg(feature = "alloc")] fn f867(graph: api::program::Builder, features: api::program::Value, prediction: api::program::Value) -> api::Result<api::train::Model> { <api::train::Model>::regressor(graph, features, prediction) }
#[cfg(feature = "alloc")] fn f868(features: usize, hidden: &[usize], classes: usize) -> api::Result<api::train::Model> { <api::train::Model>::mlp(features, hidden, classes) }
#[cfg(feature = "alloc")] fn f869(features: usize, hidden: &[usize]) -> api::Result<api::train::Model> { <api::train::Model>::mlp_regressor(features, hidden) }
#[cfg(feature = "alloc")] fn f870(x0: [usize; 3], classes: usize) -> api::Result<api::train::Model> { <api::train::Model>::cnn(x0, classes) }
#[cfg(feature = "alloc")] fn f871(x0: &api::train::Model, frozen: impl Fn(&api::program::Parameter) -> bool) -> api::Result<api::train::Model> { <api::train::Model>::freeze(x0, frozen) }
#[cfg(feature = "alloc")] fn f872<'this>(x0: &'this api::train::Model) -> &'this api::program::Parameters { <api::train::Model>::parameters(x0) }
#[cfg(feature = "alloc")] fn f873(x0: &api::train::Model) -> api::program::Interpreter<'static> { <api::train::Model>::executable(x0) }
#[cfg(feature = "alloc")] fn f874<'this>(x0: &'this api::train::Model) -> &'this api::program::Program<'static> { <api::train::Model>::training(x0) }
#[cfg(feature = "alloc")] fn f875<'this>(x0: &'this api::train::Model) -> &'this api::program::Program<'static> { <api::train::Model>::prediction(x0) }
#[cfg(feature = "alloc")] fn f876(x0: &api::train::Model, weights: &[f32], dataset: &impl api::train::Dataset) -> api::Result<api::train::Evaluation> { <api::train::Model>::evaluate(x0, weights, dataset) }
#[cfg(feature = "alloc")] fn f877(x0: &api::train::Model, weights: &[f32], dataset: &impl api::train::Dataset, each: impl FnMut(&[f32], &api::View<'_>) -> api::Result<()>) -> api::Result<()> { <api::train::Model>::predict(x0, weights, dataset, each) }
#[cfg(feature = "alloc")] fn f878<'a>(x0: &api::train::StoredExamples<'a>) -> api::Result<Vec<u8>> { <api::train::StoredExamples<'a>>::encode(x0) }
#[cfg(feature = "alloc")] fn f879<D>(run: &str, membership: api::wire::Membership, nonce: u64) -> api::wire::Client<'static, D> where D: api::train::Dataset { <api::wire::Client<'static, D>>::allocating(run, membership, nonce) }
#[cfg(feature = "alloc")] fn f880(x: &api::wire::Contributor) { let api::wire::Contributor { name, rows, loss, .. } = x; let _: *const String = name; let _: *const u32 = rows; let _: *const f32 = loss; }
#[cfg(feature = "alloc")] fn f881(x: &api::wire::Event) { match x { api::wire::Event::Joined { worker, .. } => { let _: *const String = worker; } api::wire::Event::Lost { worker, .. } => { let _: *const String = worker; } api::wire::Event::Left { worker, error, .. } => { let _: *const String = worker; let _: *const Option<api::Error> = error; } api::wire::Event::Refused { worker, error, .. } => { let _: *const String = worker; let _: *const api::Error = error; } api::wire::Event::Step(_0) => { let _: *const api::wire::Step = _0; } _ => {} } }
#[cfg(feature = "alloc")] fn f882(x: &api::wire::Federation) { let api::wire::Federation { .. } = x; }
#[cfg(feature = "alloc")] const fn f883(rounds: u32) -> api::wire::Federation { <api::wire::Federation>::new(rounds) }
#[cfg(feature = "alloc")] const fn f884(x0: api::wire::Federation, local_steps: u32) -> api::wire::Federation { <api::wire::Federation>::local_steps(x0, local_steps) }
#[cfg(feature = "alloc")] const fn f885(x0: api::wire::Federation, sample: usize) -> api::wire::Federation { <api::wire::Federation>::sample(x0, sample) }
#[cfg(feature = "alloc")] const fn f886(x0: api::wire::Federation, grace: std::time::Duration) -> api::wire::Federation { <api::wire::Federation>::grace(x0, grace) }
#[cfg(feature = "alloc")] const fn f887(x0: api::wire::Federation, optimizer: api::train::Optimizer) -> api::wire::Federation { <api::wire::Federation>::optimizer(x0, optimizer) }
#[cfg(feature = "alloc")] const fn f888(x0: api::wire::Federation, norm: f32) -> api::wire::Federation { <api::wire::Federation>::clip(x0, norm) }
#[cfg(feature = "alloc")] fn f889<'a>(x: &api::wire::Member<'a>) { let api::wire::Member { name, state, contributions, .. } = x; let _: *const &'a str = name; let _: *const api::wire::MemberState = state; let _: *const u32 = contributions; }
#[cfg(feature = "alloc")] fn f890(x: &api::wire::MemberState) { match x { api::wire::MemberState::Joining => { } api::wire::MemberState::Waiting => { } api::wire::MemberState::Working => { } api::wire::MemberState::Delivering => { } api::wire::MemberState::Lost => { } api::wire::MemberState::Left => { } _ => {} } }
#[cfg(feature = "alloc")] const _: () = assert!(api::wire::MemberState::Joining as i64 == 0);
#[cfg(feature = "alloc")] const _: () = assert!(api::wire::MemberState::Waiting as i64 == 1);
#[cfg(feature = "alloc")] const _: () = assert!(api::wire::MemberState::Working as i64 == 2);
#[cfg(feature = "alloc")] const _: () = assert!(api::wire::MemberState::Delivering as i64 == 3);
#[cfg(feature = "alloc")] const _: () = assert!(api::wire::MemberState::Lost as i64 == 4);
#[cfg(feature = "alloc")] const _: () = assert!(api::wire::MemberState::Left as i64 == 5);
#[cfg(feature = "alloc")] fn f897<'a, 'b>(x0: &api::wire::Plan<'a>, examples: api::train::Examples<'b>) -> api::Result<api::train::Examples<'b>> { <api::wire::Plan<'a>>::scale(x0, examples) }
#[cfg(feature = "alloc")] fn f898(x: &api::wire::Run) { let api::wire::Run { .. } = x; }
#[cfg(feature = "alloc")] fn f899(name: &str, model: &api::train::Model, settings: api::train::Settings, dataset: impl api::train::Dataset + Send + 'static) -> api::wire::Run { <api::wire::Run>::synchronous(name, model, settings, dataset) }
#[cfg(feature = "alloc")] fn f900(name: &str, model: &api::train::Model, settings: api::train::Settings, federation: api::wire::Federation) -> api::wire::Run { <api::wire::Run>::federated(name, model, settings, federation) }
#[cfg(feature = "alloc")] fn f901<'this>(x0: &'this api::wire::Run) -> &'this str { <api::wire::Run>::name(x0) }
#[cfg(feature = "alloc")] fn f902(x0: api::wire::Run, scaling: api::train::Scaling<'static>) -> api::wire::Run { <api::wire::Run>::scaling(x0, scaling) }
#[cfg(feature = "alloc")] fn f903(x0: api::wire::Run, schema: impl Into<String>) -> api::wire::Run { <api::wire::Run>::schema(x0, schema) }
#[cfg(feature = "alloc")] fn f904(x0: api::wire::Run, weights: Vec<f32>) -> api::wire::Run { <api::wire::Run>::weights(x0, weights) }
#[cfg(feature = "alloc")] fn f905(x0: api::wire::Run, checkpoint: Vec<u8>) -> api::wire::Run { <api::wire::Run>::resume(x0, checkpoint) }
#[cfg(feature = "alloc")] fn f906(x0: api::wire::Run, quorum: usize) -> api::wire::Run { <api::wire::Run>::quorum(x0, quorum) }
#[cfg(feature = "alloc")] fn f907(x0: api::wire::Run, deadline: std::time::Duration) -> api::wire::Run { <api::wire::Run>::deadline(x0, deadline) }
#[cfg(feature = "alloc")] fn f908(x0: api::wire::Run, patience: std::time::Duration) -> api::wire::Run { <api::wire::Run>::patience(x0, patience) }
#[cfg(feature = "alloc")] fn f909(x0: api::wire::Run, heartbeat: std::time::Duration) -> api::wire::Run { <api::wire::Run>::heartbeat(x0, heartbeat) }
#[cfg(feature = "alloc")] fn f910(x0: api::wire::Run, members: usize) -> api::wire::Run { <api::wire::Run>::max_members(x0, members) }
#[cfg(feature = "alloc")] fn f911(x0: api::wire::Run, staging: usize) -> api::wire::Run { <api::wire::Run>::staging(x0, staging) }
#[cfg(feature = "alloc")] fn f912(x: &api::wire::Server) { let api::wire::Server { .. } = x; }
#[cfg(feature = "alloc")] fn f913(x0: &mut api::wire::Server, limit: usize, now: api::Instant) { <api::wire::Server>::handle_connected(x0, limit, now) }
#[cfg(feature = "alloc")] fn f914(x0: &mut api::wire::Server, from: &str, frame: &[u8], now: api::Instant) { <api::wire::Server>::handle_frame(x0, from, frame, now) }
#[cfg(feature = "alloc")] fn f915(run: api::wire::Run, nonce: u64) -> api::Result<api::wire::Server> { <api::wire::Server>::new(run, nonce) }
#[cfg(feature = "alloc")] fn f916<'this>(x0: &'this mut api::wire::Server, now: api::Instant, buffer: &mut [u8]) -> Option<api::wire::Transmit<'this>> { <api::wire::Server>::poll_transmit(x0, now, buffer) }
#[cfg(feature = "alloc")] fn f917<'this>(x0: &'this api::wire::Server) -> impl Iterator<Item = api::wire::Member<'this>> { <api::wire::Server>::members(x0) }
#[cfg(feature = "alloc")] fn f918(x0: &api::wire::Server) -> u32 { <api::wire::Server>::step(x0) }
#[cfg(feature = "alloc")] fn f919(x0: &api::wire::Server) -> u32 { <api::wire::Server>::steps(x0) }
#[cfg(feature = "alloc")] fn f920<'this>(x0: &'this api::wire::Server) -> &'this [f32] { <api::wire::Server>::weights(x0) }
#[cfg(feature = "alloc")] fn f921(x0: &api::wire::Server) -> api::Result<Vec<u8>> { <api::wire::Server>::checkpoint(x0) }
#[cfg(feature = "alloc")] fn f922(x0: &mut api::wire::Server) -> Option<api::wire::Event> { <api::wire::Server>::poll_event(x0) }
#[cfg(feature = "alloc")] fn f923(x0: &api::wire::Server) -> Option<api::Instant> { <api::wire::Server>::poll_at(x0) }
#[cfg(feature = "alloc")] fn f924(x0: &mut api::wire::Server, now: api::Instant) { <api::wire::Server>::handle_timeout(x0, now) }
#[cfg(feature = "alloc")] fn f925(x0: &mut api::wire::Server, error: api::Error, now: api::Instant) { <api::wire::Server>::abort(x0, error, now) }
#[cfg(feature = "alloc")] fn f926(x0: &api::wire::Server) -> std::task::Poll<api::Result<api::train::Outcome>> { <api::wire::Server>::poll_outcome(x0) }
#[cfg(feature = "alloc")] fn f927(x: &api::wire::Step) { let api::wire::Step { step, loss, contributors, .. } = x; let _: *const u32 = step; let _: *const f32 = loss; let _: *const Vec<api::wire::Contributor> = contributors; }
#[cfg(feature = "alloc")] fn f928<'a>(x: &api::wire::Transmit<'a>) { let api::wire::Transmit { to, len, retain, .. } = x; let _: *const &'a str = to; let _: *const usize = len; let _: *const bool = retain; }
#[cfg(feature = "alloc")] fn f929(x: *const api::Error) -> *const (impl Clone + Send + Sync + Unpin + std::error::Error + std::fmt::Debug + std::fmt::Display + ?Sized) { x }
#[cfg(feature = "alloc")] fn f930(x: *const api::Heap) -> *const (impl Send + Sync + Unpin + api::Tables<Short = api::Heap> + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
#[cfg(feature = "alloc")] fn f931(x: *const api::program::Builder) -> *const (impl Clone + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
#[cfg(feature = "alloc")] fn f932(x: *const api::program::Gradient) -> *const (impl Clone + Copy + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
#[cfg(feature = "alloc")] fn f933(x: *const api::program::Init) -> *const (impl Clone + Copy + PartialEq + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
#[cfg(feature = "alloc")] fn f934(x: *const api::program::Padding) -> *const (impl Clone + Copy + Eq + PartialEq + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
#[cfg(feature = "alloc")] fn f935(x: *const api::program::Parameter) -> *const (impl Clone + PartialEq + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
#[cfg(feature = "alloc")] fn f936(x: *const api::program::Parameters) -> *const (impl Clone + Default + PartialEq + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
#[cfg(feature = "alloc")] fn f937(x: *const api::program::Value) -> *const (impl AsMut<[api::program::Value]> + Clone + Copy + Eq + Ord + PartialEq + PartialOrd + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
#[cfg(feature = "alloc")] fn f938(x: *const api::train::Coordinator<api::Heap>) -> *const (impl Send + Sync + Unpin + ?Sized) { x }
#[cfg(feature = "alloc")] fn f939(x: *const api::train::Model) -> *const (impl Clone + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
#[cfg(feature = "alloc")] fn f940(x: *const api::train::Report) -> *const (impl Clone + Send + Sync + Unpin + std::fmt::Debug + ?Sized) { x }
#[cfg(feature = "alloc")] fn f941(x: *const api::wire::Contributor) -> *const (impl Clone + PartialEq + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
#[cfg(feature = "alloc")] fn f942(x: *const api::wire::Event) -> *const (impl Clone + Send + Sync + Unpin + std::fmt::Debug + ?Sized) { x }
#[cfg(feature = "alloc")] fn f943(x: *const api::wire::Federation) -> *const (impl Clone + Copy + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
#[cfg(feature = "alloc")] fn f944(x: *const api::wire::MemberState) -> *const (impl Clone + Copy + Eq + PartialEq + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
#[cfg(feature = "alloc")] fn f945(x: *const api::wire::Run) -> *const (impl Send + Unpin + std::fmt::Debug + ?Sized) { x }
#[cfg(feature = "alloc")] fn f946(x: *const api::wire::Server) -> *const (impl Send + Unpin + std::fmt::Debug + ?Sized) { x }
#[cfg(feature = "alloc")] fn f947(x: *const api::wire::Step) -> *const (impl Clone + PartialEq + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
#[cfg(feature = "alloc")] fn f948<'a, M, B>(x: *const api::sync::Session<'a, M, B, api::Heap>) -> *const (impl Send + ?Sized) where M: api::sync::RawMutex, B: api::Buffer<Element = u8>, M: Send, B: Send { x }
#[cfg(feature = "alloc")] fn f949<'a, M, B>(x: *const api::sync::Session<'a, M, B, api::Heap>) -> *const (impl Sync + ?Sized) where M: api::sync::RawMutex, B: api::Buffer<Element = u8>, M: Sync, B: Sync, B: Send { x }
#[cfg(feature = "alloc")] fn f950<'a, M, B>(x: *const api::sync::Session<'a, M, B, api::Heap>) -> *const (impl Unpin + ?Sized) where M: api::sync::RawMutex, B: api::Buffer<Element = u8>, M: Unpin, B: Unpin { x }
#[cfg(feature = "alloc")] fn f951<'a, M, K>(x: *const api::sync::Borrowed<'a, M, K, api::Heap>) -> *const (impl Send + ?Sized) where M: api::sync::RawMutex, K: api::accumulator::Sum, M: Send, K: Send, M: Sync { x }
#[cfg(feature = "alloc")] fn f952<'a, M, K>(x: *const api::sync::Borrowed<'a, M, K, api::Heap>) -> *const (impl Sync + ?Sized) where M: api::sync::RawMutex, K: api::accumulator::Sum, M: Sync, K: Sync, K: Sync + Send { x }
#[cfg(feature = "alloc")] fn f953<'a, T>(x: *const api::Data<'a, T>) -> *const (impl Send + Sync + ?Sized) where T: Sync + Send { x }
#[cfg(feature = "alloc")] fn f954<'a>(x: *const api::train::ExportWriter<'a>) -> *const (impl Clone + Copy + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
#[cfg(feature = "alloc")] fn f955<'a>(x: *const api::wire::Member<'a>) -> *const (impl Clone + Copy + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
#[cfg(feature = "alloc")] fn f956<'a>(x: *const api::wire::Transmit<'a>) -> *const (impl Clone + Copy + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
#[cfg(feature = "alloc")] fn f957<'any, T>(x: *const api::Data<'any, T>) -> *const (impl From<Vec<T>> + std::fmt::Debug + std::ops::Deref<Target = [T]> + ?Sized) { x }
#[cfg(feature = "alloc")] fn f958<B>(x: *const api::outfeed::Outfeed<B, api::Heap>) -> *const (impl Send + ?Sized) where B: Send { x }
#[cfg(feature = "alloc")] fn f959<B>(x: *const api::outfeed::Outfeed<B, api::Heap>) -> *const (impl Sync + ?Sized) where B: Sync { x }
#[cfg(feature = "alloc")] fn f960<B>(x: *const api::outfeed::Outfeed<B, api::Heap>) -> *const (impl Unpin + ?Sized) where B: Unpin { x }
#[cfg(feature = "alloc")] fn f961<D>(x: *const Box<D>) -> *const (impl api::train::Dataset + ?Sized) where D: api::train::Dataset + ?Sized { x }
#[cfg(feature = "alloc")] fn f962<K>(x: *const api::accumulator::Accumulator<K, api::Heap>) -> *const (impl Send + ?Sized) where K: Send { x }
#[cfg(feature = "alloc")] fn f963<K>(x: *const api::accumulator::Accumulator<K, api::Heap>) -> *const (impl Sync + ?Sized) where K: Sync { x }
#[cfg(feature = "alloc")] fn f964<K>(x: *const api::accumulator::Accumulator<K, api::Heap>) -> *const (impl Unpin + ?Sized) where K: Unpin { x }
#[cfg(feature = "alloc")] fn f965<M, T>(x: *const api::sync::Shared<M, T>) -> *const (impl Send + ?Sized) where M: api::sync::RawMutex, T: api::sync::Machine, M: Send, T: Send, T: api::sync::Machine<Tables = api::Heap> { x }
#[cfg(feature = "alloc")] fn f966<M, T>(x: *const api::sync::Shared<M, T>) -> *const (impl Sync + ?Sized) where M: api::sync::RawMutex, T: api::sync::Machine, M: Sync, T: Sync, T: api::sync::Machine<Tables = api::Heap>, T: Send { x }
#[cfg(feature = "alloc")] fn f967<M, T>(x: *const api::sync::Shared<M, T>) -> *const (impl Unpin + ?Sized) where M: api::sync::RawMutex, T: api::sync::Machine, M: Unpin, T: Unpin, T: api::sync::Machine<Tables = api::Heap> { x }
#[cfg(feature = "alloc")] fn f968<T>(x: *const Box<[T]>) -> *const (impl api::Buffer<Element = T> + ?Sized) { x }
#[cfg(feature = "alloc")] fn f969<T>(x: *const Vec<T>) -> *const (impl api::Buffer<Element = T> + ?Sized) where T: Clone + Default { x }
#[cfg(feature = "alloc")] fn f970<V, X>(x: *const api::launch::Launcher<V, X, api::Heap>) -> *const (impl Send + ?Sized) where V: Send, X: Send { x }
#[cfg(feature = "alloc")] fn f971<V, X>(x: *const api::launch::Launcher<V, X, api::Heap>) -> *const (impl Sync + ?Sized) where V: Sync, X: Sync { x }
#[cfg(feature = "alloc")] fn f972<V, X>(x: *const api::launch::Launcher<V, X, api::Heap>) -> *const (impl Unpin + ?Sized) where V: Unpin, X: Unpin { x }
#[cfg(feature = "alloc")] fn f973<V>(x: *const api::handle::Handles<V, api::Heap>) -> *const (impl Send + ?Sized) where V: Send { x }
#[cfg(feature = "alloc")] fn f974<V>(x: *const api::handle::Handles<V, api::Heap>) -> *const (impl Sync + ?Sized) where V: Sync { x }
#[cfg(feature = "alloc")] fn f975<V>(x: *const api::handle::Handles<V, api::Heap>) -> *const (impl Unpin + ?Sized) where V: Unpin { x }
#[cfg(feature = "alloc")] fn f976<V>(x: *const api::handle::Store<V, api::Heap>) -> *const (impl Send + ?Sized) where V: Send { x }
#[cfg(feature = "alloc")] fn f977<V>(x: *const api::handle::Store<V, api::Heap>) -> *const (impl Sync + ?Sized) where V: Sync { x }
#[cfg(feature = "alloc")] fn f978<V>(x: *const api::handle::Store<V, api::Heap>) -> *const (impl Unpin + ?Sized) where V: Unpin { x }
#[cfg(feature = "model-file")] fn f979(x: &api::train::ModelFile) { let api::train::ModelFile { model, weights, scaling, classes, split_seed, schema, .. } = x; let _: *const api::train::Model = model; let _: *const Vec<f32> = weights; let _: *const Option<api::train::Scaling<'static>> = scaling; let _: *const Vec<String> = classes; let _: *const Option<u64> = split_seed; let _: *const Option<String> = schema; }
#[cfg(feature = "model-file")] fn f980(model: api::train::Model, seed: u64) -> api::Result<api::train::ModelFile> { <api::train::ModelFile>::untrained(model, seed) }
#[cfg(feature = "model-file")] fn f981(model: api::train::Model, weights: Vec<f32>) -> api::train::ModelFile { <api::train::ModelFile>::new(model, weights) }
#[cfg(feature = "model-file")] fn f982(x0: &api::train::ModelFile) -> api::Result<Vec<u8>> { <api::train::ModelFile>::encode(x0) }
#[cfg(feature = "model-file")] fn f983(bytes: &[u8]) -> api::Result<api::train::ModelFile> { <api::train::ModelFile>::load(bytes) }
#[cfg(feature = "model-file")] fn f984(x: *const api::train::ModelFile) -> *const (impl Clone + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + ?Sized) { x }
#[cfg(feature = "embedded-storage")] fn f985<F>(x: &api::train::FlashCheckpoints<F>) { let api::train::FlashCheckpoints { .. } = x; }
#[cfg(feature = "embedded-storage")] fn f986<F>(job: &api::train::Job) -> usize where F: embedded_storage::nor_flash::NorFlash { <api::train::FlashCheckpoints<F>>::region_len(job) }
#[cfg(feature = "embedded-storage")] fn f987<F>(flash: F, region: std::ops::Range<u32>) -> api::Result<api::train::FlashCheckpoints<F>> where F: embedded_storage::nor_flash::NorFlash { <api::train::FlashCheckpoints<F>>::new(flash, region) }
#[cfg(feature = "embedded-storage")] fn f988<F>(x0: api::train::FlashCheckpoints<F>) -> F where F: embedded_storage::nor_flash::NorFlash { <api::train::FlashCheckpoints<F>>::into_inner(x0) }
#[cfg(feature = "embedded-storage")] fn f989<F>(x0: &api::train::FlashCheckpoints<F>, job: &api::train::Job) -> api::Result<()> where F: embedded_storage::nor_flash::NorFlash { <api::train::FlashCheckpoints<F>>::check_room(x0, job) }
#[cfg(feature = "embedded-storage")] fn f990<F>(x0: &mut api::train::FlashCheckpoints<F>, job: &api::train::Job, position: api::train::Position, block: &[f32]) -> api::Result<()> where F: embedded_storage::nor_flash::NorFlash { <api::train::FlashCheckpoints<F>>::save(x0, job, position, block) }
#[cfg(feature = "embedded-storage")] fn f991<F>(x0: &mut api::train::FlashCheckpoints<F>, job: &api::train::Job, block: &mut [f32]) -> api::Result<Option<api::train::Position>> where F: embedded_storage::nor_flash::NorFlash { <api::train::FlashCheckpoints<F>>::restore(x0, job, block) }
#[cfg(feature = "embedded-storage")] fn f992<F>(x: *const api::train::FlashCheckpoints<F>) -> *const (impl Send + ?Sized) where F: Send { x }
#[cfg(feature = "embedded-storage")] fn f993<F>(x: *const api::train::FlashCheckpoints<F>) -> *const (impl Sync + ?Sized) where F: Sync { x }
#[cfg(feature = "embedded-storage")] fn f994<F>(x: *const api::train::FlashCheckpoints<F>) -> *const (impl Unpin + ?Sized) where F: Unpin { x }
#[cfg(feature = "embedded-storage")] fn f995<F>(x: *const api::train::FlashCheckpoints<F>) -> *const (impl std::fmt::Debug + ?Sized) where F: std::fmt::Debug { x }
#[cfg(feature = "embedded-storage")] fn f996<F>(x: *const api::train::FlashCheckpoints<F>) -> *const (impl std::panic::RefUnwindSafe + ?Sized) where F: std::panic::RefUnwindSafe { x }
#[cfg(feature = "embedded-storage")] fn f997<F>(x: *const api::train::FlashCheckpoints<F>) -> *const (impl std::panic::UnwindSafe + ?Sized) where F: std::panic::UnwindSafe { x }
#[cfg(feature = "defmt")] fn f998(x: *const api::Code) -> *const (impl defmt::Format + ?Sized) { x }
#[cfg(feature = "defmt")] fn f999(x: *const api::DType) -> *const (impl defmt::Format + ?Sized) { x }
#[cfg(feature = "defmt")] fn f1000(x: *const api::Error) -> *const (impl defmt::Format + ?Sized) { x }
#[cfg(feature = "defmt")] fn f1001(x: *const api::Instant) -> *const (impl defmt::Format + ?Sized) { x }
#[cfg(feature = "defmt")] fn f1002(x: *const api::Origin) -> *const (impl defmt::Format + ?Sized) where Option<u32>: defmt::Format { x }
#[cfg(feature = "defmt")] fn f1003(x: *const api::Shape) -> *const (impl defmt::Format + ?Sized) { x }
#[cfg(feature = "defmt")] fn f1004(x: *const api::Shortfall) -> *const (impl defmt::Format + ?Sized) where [u32; 12]: defmt::Format { x }
#[cfg(feature = "defmt")] fn f1005(x: *const api::Simd) -> *const (impl defmt::Format + ?Sized) { x }
#[cfg(feature = "defmt")] fn f1006(x: *const api::TensorType) -> *const (impl defmt::Format + ?Sized) where api::DType: defmt::Format, api::Shape: defmt::Format { x }
#[cfg(feature = "defmt")] fn f1007(x: *const api::accumulator::Applied) -> *const (impl defmt::Format + ?Sized) { x }
#[cfg(feature = "defmt")] fn f1008(x: *const api::accumulator::Contribution) -> *const (impl defmt::Format + ?Sized) where Option<u32>: defmt::Format { x }
#[cfg(feature = "defmt")] fn f1009(x: *const api::accumulator::Counters) -> *const (impl defmt::Format + ?Sized) { x }
#[cfg(feature = "defmt")] fn f1010(x: *const api::accumulator::Reduction) -> *const (impl defmt::Format + ?Sized) { x }
#[cfg(feature = "defmt")] fn f1011(x: *const api::accumulator::State) -> *const (impl defmt::Format + ?Sized) { x }
#[cfg(feature = "defmt")] fn f1012(x: *const api::accumulator::Ticket) -> *const (impl defmt::Format + ?Sized) { x }
#[cfg(feature = "defmt")] fn f1013(x: *const api::handle::Address) -> *const (impl defmt::Format + ?Sized) where api::handle::Key: defmt::Format { x }
#[cfg(feature = "defmt")] fn f1014(x: *const api::handle::Handle) -> *const (impl defmt::Format + ?Sized) { x }
#[cfg(feature = "defmt")] fn f1015(x: *const api::handle::Key) -> *const (impl defmt::Format + ?Sized) { x }
#[cfg(feature = "defmt")] fn f1016(x: *const api::launch::Capacity) -> *const (impl defmt::Format + ?Sized) { x }
#[cfg(feature = "defmt")] fn f1017(x: *const api::launch::Context) -> *const (impl defmt::Format + ?Sized) where api::launch::RunId: defmt::Format { x }
#[cfg(feature = "defmt")] fn f1018(x: *const api::launch::Form) -> *const (impl defmt::Format + ?Sized) { x }
#[cfg(feature = "defmt")] fn f1019(x: *const api::launch::Placement) -> *const (impl defmt::Format + ?Sized) { x }
#[cfg(feature = "defmt")] fn f1020(x: *const api::launch::RunId) -> *const (impl defmt::Format + ?Sized) { x }
#[cfg(feature = "defmt")] fn f1021(x: *const api::launch::Status) -> *const (impl defmt::Format + ?Sized) { x }
#[cfg(feature = "defmt")] fn f1022(x: *const api::launch::Trainable) -> *const (impl defmt::Format + ?Sized) where std::ops::Range<usize>: defmt::Format, api::launch::Form: defmt::Format { x }
#[cfg(feature = "defmt")] fn f1023(x: *const api::outfeed::Barrier) -> *const (impl defmt::Format + ?Sized) { x }
#[cfg(feature = "defmt")] fn f1024(x: *const api::outfeed::Counters) -> *const (impl defmt::Format + ?Sized) { x }
#[cfg(feature = "defmt")] fn f1025(x: *const api::outfeed::Framed) -> *const (impl defmt::Format + ?Sized) where api::outfeed::Sent: defmt::Format { x }
#[cfg(feature = "defmt")] fn f1026(x: *const api::outfeed::Sent) -> *const (impl defmt::Format + ?Sized) { x }
#[cfg(feature = "defmt")] fn f1027(x: *const api::outfeed::State) -> *const (impl defmt::Format + ?Sized) { x }
#[cfg(feature = "defmt")] fn f1028(x: *const api::outfeed::WhenFull) -> *const (impl defmt::Format + ?Sized) { x }
#[cfg(feature = "defmt")] fn f1029(x: *const api::program::Optionals) -> *const (impl defmt::Format + ?Sized) { x }
#[cfg(feature = "defmt")] fn f1030(x: *const api::train::Evaluation) -> *const (impl defmt::Format + ?Sized) { x }
#[cfg(feature = "defmt")] fn f1031(x: *const api::train::Memory) -> *const (impl defmt::Format + ?Sized) { x }
#[cfg(feature = "defmt")] fn f1032(x: *const api::train::Needs) -> *const (impl defmt::Format + ?Sized) { x }
#[cfg(feature = "defmt")] fn f1033(x: *const api::train::Optimizer) -> *const (impl defmt::Format + ?Sized) { x }
#[cfg(feature = "defmt")] fn f1034(x: *const api::train::Outcome) -> *const (impl defmt::Format + ?Sized) where api::train::Position: defmt::Format { x }
#[cfg(feature = "defmt")] fn f1035(x: *const api::train::Position) -> *const (impl defmt::Format + ?Sized) { x }
#[cfg(feature = "defmt")] fn f1036(x: *const api::train::Progress) -> *const (impl defmt::Format + ?Sized) { x }
#[cfg(feature = "defmt")] fn f1037(x: *const api::train::Settings) -> *const (impl defmt::Format + ?Sized) where api::train::Optimizer: defmt::Format, std::time::Duration: defmt::Format, Option<api::Simd>: defmt::Format { x }
#[cfg(feature = "defmt")] fn f1038(x: *const api::train::State) -> *const (impl defmt::Format + ?Sized) { x }
#[cfg(feature = "defmt")] fn f1039(x: *const api::train::WeightsHash) -> *const (impl defmt::Format + ?Sized) { x }
#[cfg(feature = "defmt")] fn f1040<T>(x: *const api::Refused<T>) -> *const (impl defmt::Format + ?Sized) { x }

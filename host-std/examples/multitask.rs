//! One trunk and a head for each task. Each step's batch is drawn from one task, and `case` runs
//! only that task's head, so the others are left exactly as they were.
//!
//! `cargo run --release -p tallygrad --example multitask`

use tallygrad::{
    DType, Result, Shape, TensorType, Trainer, View, ViewMut,
    launch::{Executable, Frame},
    program::Interpreter,
    train::{Dataset, Optimizer, Rows, Settings},
};

/// Each task has its own number of classes: the side of a line, the quadrant, and the ring.
const CLASSES: [usize; 3] = [2, 4, 3];
const SIDE: usize = 20;

/// A point on a grid, and its class in each task.
fn example(row: usize) -> ([f32; 2], [i32; 3]) {
    let [x, y] = [row % SIDE, row / SIDE].map(|at| (at as f32 + 0.5) / SIDE as f32 * 4.0 - 2.0);
    let ring = i32::from(x * x + y * y > 1.0) + i32::from(x * x + y * y > 3.0);
    ([x, y], [i32::from(x + 2.0 * y > 0.1), i32::from(x > 0.0) + 2 * i32::from(y > 0.0), ring])
}

/// The columns are the points, their task and their class in it.
struct Tasks;

impl Dataset for Tasks {
    fn rows(&self) -> usize {
        SIDE * SIDE
    }

    fn column(&self, index: usize) -> Option<TensorType> {
        [
            TensorType::f32([Shape::ANY, 2]),
            TensorType::f32([Shape::ANY]),
            TensorType::i32([Shape::ANY]),
        ]
        .get(index)
        .copied()
    }

    fn gather(&self, rows: Rows, columns: &mut [ViewMut<'_>]) -> Result<()> {
        let task = rows.step() as usize % CLASSES.len();
        columns[1].as_f32()?.fill(task as f32);
        for (at, (point, classes)) in rows.map(example).enumerate() {
            columns[0].as_f32()?[2 * at..][..2].copy_from_slice(&point);
            columns[2].as_i32()?[at] = classes[task];
        }
        Ok(())
    }
}

/// Trains the model, and checks that it has learned every task.
pub fn main() -> Result<()> {
    let mut graph = tallygrad::builder();
    let points = graph.input(TensorType::f32([Shape::ANY, 2]))?;
    let tasks = graph.input(TensorType::f32([Shape::ANY]))?;
    let labels = graph.input(TensorType::i32([Shape::ANY]))?;

    let trunk = graph.dense("trunk", points, 48)?;
    let trunk = graph.relu(trunk)?;
    let task = graph.reduce_max(tasks, &[0], false)?;
    let task = graph.cast(task, DType::I32)?;
    let loss = graph.case(task, CLASSES.len(), |graph, task| {
        let logits = graph.dense(&format!("head{task}"), trunk, CLASSES[task])?;
        graph.cross_entropy_loss(logits, labels)
    })?;

    let inputs = [points, tasks, labels];
    let training = Interpreter::new(graph.compile_training(&inputs, loss)?);
    let settings = Settings::new(Optimizer::adamw(0.02, 0.001)).batch(40).epochs(150);
    let weights = Trainer::new(training, graph.parameters(), Tasks, settings).run()?.weights;

    let (scoring, rows) = (graph.compile_prediction(&inputs, &[loss])?, Tasks.rows());
    let mut arena = vec![0.0; scoring.arena_len(rows)?];
    for task in 0..CLASSES.len() {
        let (points, labels): (Vec<_>, Vec<_>) =
            (0..rows).map(example).map(|(point, classes)| (point, classes[task])).unzip();
        let (tasks, mut loss) = (vec![task as f32; rows], [0.0]);
        let arguments = [
            View::f32([weights.len()], &weights)?,
            View::f32([rows, 2], points.as_flattened())?,
            View::f32([rows], &tasks)?,
            View::i32([rows], &labels)?,
        ];
        let outputs = &mut [ViewMut::f32(Shape::SCALAR, &mut loss)?];
        Interpreter::new(scoring.clone()).run(&mut Frame::new(&arguments, outputs, &mut arena))?;
        println!("task {task}: loss {:.4}", loss[0]);
        assert!(loss[0] < 0.15, "task {task} was not learned");
    }
    Ok(())
}

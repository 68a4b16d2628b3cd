//! `--plot`: a run's curves and a report's, side by side in one SVG file.

use std::{ops::Range, path::PathBuf};

use anyhow::Result;
use plotters::{
    coord::Shift,
    prelude::*,
    style::text_anchor::{HPos, Pos, VPos},
};

use super::Report;
use crate::{
    history::{History, Point},
    output::{shortened, significant},
};

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Line = (String, Vec<(f64, f64)>);

const PANEL: (u32, u32) = (620, 500);
const FONT: &str = "sans-serif";
/// The most classes in the matrix.
const ACROSS: usize = 20;
/// Okabe and Ito's colours, which colour-blind readers can tell apart. Each class's curve takes one.
const COLOURS: [RGBColor; 7] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(0, 0, 0),
];

/// Reads the flag's value.
pub fn path(text: &str) -> Result<PathBuf, &'static str> {
    let is_svg = |path: &PathBuf| path.extension().is_none_or(|it| it.eq_ignore_ascii_case("svg"));
    Some(text.into()).filter(is_svg).ok_or("a plot is SVG, so give a name that ends in .svg")
}

enum Panel<'a> {
    Chart(Chart),
    Matrix(&'a Report),
}

#[derive(Default)]
struct Chart {
    title: String,
    axes: [&'static str; 2],
    lines: Vec<Line>,
    /// What is drawn as dots.
    marks: Option<Line>,
    /// Whether both axes run from 0 to 1.
    is_unit: bool,
}

pub fn draw(history: Option<&History>, report: &Report) -> Result<String> {
    let mut panels = Vec::from_iter(history.into_iter().flat_map(learning).map(Panel::Chart));
    match report.accuracy() {
        None => panels.push(Panel::Chart(scatter(report))),
        Some(_) if report.chances.is_empty() => {}
        Some(_) => panels.extend([Panel::Chart(precision_recall(report)), Panel::Matrix(report)]),
    }
    let across = panels.len().clamp(1, 2);
    let (down, mut svg) = (panels.len().div_ceil(across).max(1), String::new());
    {
        let size = (PANEL.0 * across as u32, PANEL.1 * down as u32);
        let whole = SVGBackend::with_string(&mut svg, size).into_drawing_area();
        whole.fill(&WHITE)?;
        for (area, panel) in whole.split_evenly((down, across)).iter().zip(&panels) {
            match panel {
                Panel::Chart(chart) => chart.draw(area)?,
                Panel::Matrix(report) => matrix(report, area)?,
            }
        }
        whole.present()?;
    }
    Ok(svg)
}

/// The losses from epoch to epoch, and the validation accuracy if there is one.
fn learning(history: &History) -> Vec<Chart> {
    type Figure = fn(&Point) -> Option<f64>;
    let every = history.points.len().div_ceil(2000).max(1);
    let line = |name: &str, points: &mut dyn Iterator<Item = &Point>, figure: Figure| {
        let points = Vec::from_iter(points.filter_map(|it| Some((it.number.into(), figure(it)?))));
        (!points.is_empty()).then(|| (name.to_owned(), points))
    };
    let chart = |title: &str, axis, figures: &[(&str, Figure)]| {
        let all =
            |&(name, figure): &_| line(name, &mut history.points.iter().step_by(every), figure);
        let best =
            figures.last().and_then(|it| line("best", &mut history.best().into_iter(), it.1));
        let (lines, axes) = (Vec::from_iter(figures.iter().filter_map(all)), [history.noun, axis]);
        let chart = Chart { title: title.into(), axes, lines, marks: best, is_unit: false };
        Some(chart).filter(|it| !it.lines.is_empty())
    };
    let losses: [(_, Figure); _] =
        [("training", |it| Some(it.loss)), ("validation", |it| Some(it.validation?.loss))];
    let accuracy = chart("Accuracy", "accuracy", &[("validation", |it| it.validation?.accuracy)]);
    chart("Loss", "loss", &losses).into_iter().chain(accuracy).collect()
}

/// For each class, what comes of choosing it above each probability.
fn precision_recall(report: &Report) -> Chart {
    let curve = |class: usize| {
        let all = Some(report.scores.classes()[class].rows as f64).filter(|&it| it > 0.0)?;
        let bins = report.chances[class].iter().rev().filter(|bin| **bin != [0, 0]);
        let points = bins.scan((0.0, 0.0), |(wrong, right), &[without, with]| {
            (*wrong, *right) = (*wrong + f64::from(without), *right + f64::from(with));
            Some((*right / all, *right / (*right + *wrong)))
        });
        let mut points = Vec::from_iter(points);
        points.insert(0, (0.0, points.first()?.1));
        Some((shortened(&report.names[class], 24), points))
    };
    Chart {
        title: titled("Precision and recall", report, COLOURS.len()),
        axes: ["recall", "precision"],
        lines: report.shown(COLOURS.len()).into_iter().filter_map(curve).collect(),
        is_unit: true,
        ..Chart::default()
    }
}

fn scatter(report: &Report) -> Chart {
    let Range { start, end } = span(report.points.iter().map(|point| point.0));
    Chart {
        title: "Predictions".into(),
        axes: ["actual", "predicted"],
        lines: vec![("exact".into(), vec![(start, start), (end, end)])],
        marks: Some(("predictions".into(), report.points.clone())),
        ..Chart::default()
    }
}

fn titled(title: &str, report: &Report, most: usize) -> String {
    match report.names.len() {
        all if all <= most => title.into(),
        all => format!("{title}: the {most} of {all} with the most mistakes"),
    }
}

/// A range that has the `values`, with a margin.
fn span(values: impl Iterator<Item = f64>) -> Range<f64> {
    let ends = values.map(|it| (it, it)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
    let (low, high) = ends.unwrap_or_default();
    let margin = ((high - low) * 0.03).max(low.abs() * 1e-6).max(1e-6);
    low - margin..high + margin
}

impl Chart {
    fn draw(&self, area: &Area<'_>) -> Result<()> {
        let finite = |(_, points): &Line| {
            Vec::from_iter(points.iter().copied().filter(|(x, y)| (x + y).is_finite()))
        };
        let mut all = Vec::from_iter(self.lines.iter().chain(&self.marks).flat_map(finite));
        all.extend([(0.0, 0.0), (1.0, 1.0)].into_iter().filter(|_| self.is_unit));
        let mut chart = ChartBuilder::on(area)
            .caption(&self.title, (FONT, 20))
            .margin(20)
            .x_label_area_size(45)
            .y_label_area_size(70)
            .build_cartesian_2d(span(all.iter().map(|it| it.0)), span(all.iter().map(|it| it.1)))?;
        let tick = |&value: &f64| significant((value * 1e12).round() / 1e12);
        chart
            .configure_mesh()
            .max_light_lines(0)
            .x_desc(self.axes[0])
            .y_desc(self.axes[1])
            .x_label_formatter(&tick)
            .y_label_formatter(&tick)
            .label_style((FONT, 15))
            .draw()?;
        for (line, colour) in self.lines.iter().zip(COLOURS) {
            let (points, style) = (finite(line), colour.stroke_width(2));
            let size = if points.len() == 1 { 3 } else { 0 };
            chart
                .draw_series(LineSeries::new(points, style).point_size(size))?
                .label(&line.0)
                .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
        }
        if let Some(marks) = &self.marks {
            let (size, shade) = if marks.1.len() == 1 { (5, 1.0) } else { (2, 0.5) };
            let dot = move |at| Circle::new(at, size, COLOURS[2].mix(shade).filled());
            let dots = finite(marks).into_iter().map(|at| EmptyElement::at(at) + dot((0, 0)));
            chart.draw_series(dots)?.label(&marks.0).legend(move |(x, y)| dot((x + 10, y)));
        }
        let place = match self.axes[1] {
            "loss" => SeriesLabelPosition::UpperRight,
            "precision" => SeriesLabelPosition::LowerLeft,
            _ => SeriesLabelPosition::LowerRight,
        };
        let mut legend = chart.configure_series_labels();
        Ok(legend.position(place).background_style(WHITE.mix(0.8)).label_font((FONT, 15)).draw()?)
    }
}

/// Each cell is shaded by its share of its row.
fn matrix(report: &Report, area: &Area<'_>) -> Result<()> {
    const LEFT: i32 = 140;
    const BELOW: i32 = 110;
    let area =
        area.margin(20, 0, 0, 20).titled(&titled("Confusion", report, ACROSS), (FONT, 20))?;
    let (cells, names, down) = (report.confusion(), report.columns(), report.shown(ACROSS));
    let across = if report.is_multi_label() { (0..names.len()).collect() } else { down.clone() };
    let (width, height) = area.dim_in_pixel();
    let width = (width as i32 - LEFT) / across.len() as i32;
    let height = (height as i32 - BELOW) / down.len() as i32;
    let font = |across| TextStyle::from((FONT, 14)).pos(Pos::new(across, VPos::Center));
    let turned = |across| font(across).transform(FontTransform::Rotate270);
    let bottom = height * down.len() as i32;
    for (y, &actual) in (0..).step_by(height as usize).zip(&down) {
        let name = shortened(&report.names[actual], 16);
        area.draw_text(&name, &font(HPos::Right), (LEFT - 6, y + height / 2))?;
        let all = cells[actual].iter().sum::<usize>().max(1) as f64;
        for (x, &predicted) in (LEFT..).step_by(width as usize).zip(&across) {
            let count = cells[actual][predicted];
            let (share, corners) = (count as f64 / all, [(x, y), (x + width - 1, y + height - 1)]);
            area.draw(&Rectangle::new(
                corners,
                COLOURS[0].mix(0.04 + 0.96 * share.sqrt()).filled(),
            ))?;
            let style = font(HPos::Center).color(if share > 0.4 { &WHITE } else { &BLACK });
            if count > 0 || across.len() <= 10 {
                area.draw_text(&count.to_string(), &style, (x + width / 2, y + height / 2))?;
            }
        }
    }
    let all_fit = across.iter().all(|&at| 8 * names[at].chars().count().min(12) < width as usize);
    for (x, &predicted) in (LEFT..).step_by(width as usize).zip(&across) {
        let name = shortened(names[predicted], 12);
        let (style, gap) =
            if all_fit { (font(HPos::Center), 12) } else { (turned(HPos::Right), 6) };
        area.draw_text(&name, &style, (x + width / 2, bottom + gap))?;
    }
    if !report.is_multi_label() {
        let middle = LEFT + width * across.len() as i32 / 2;
        area.draw_text("actual", &turned(HPos::Center), (14, bottom / 2))?;
        area.draw_text("predicted", &font(HPos::Center), (middle, bottom + BELOW - 14))?;
    }
    Ok(())
}

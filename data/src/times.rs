//! Reads numbers, dates and times of day as people spell them, well enough to put rows in order.

use tallygrad_core::Result;

use crate::{
    csv::is_missing,
    message::{bail, ensure, quote},
};

const DAY: f64 = 86_400.0;
/// The hours by which the zones that `date` and R often print are ahead of UTC.
#[rustfmt::skip]
const ZONES: [(&str, f64); 18] = [
    ("pst", -8.0), ("pdt", -7.0), ("mst", -7.0), ("mdt", -6.0), ("cst", -6.0), ("cdt", -5.0),
    ("est", -5.0), ("edt", -4.0), ("bst", 1.0), ("cet", 1.0), ("cest", 2.0), ("eet", 2.0),
    ("eest", 3.0), ("ist", 5.5), ("jst", 9.0), ("kst", 9.0), ("aest", 10.0), ("aedt", 11.0),
];

/// Each row's time, in seconds or in the column's own unit.
#[derive(Default)]
pub struct Times {
    /// With the day before the month, and after it. NaN is a date that cannot be read so.
    rows: Vec<[f64; 2]>,
    form: Option<Form>,
    /// The first date that can be read in both ways.
    doubtful: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Number,
    Date,
    Clock,
}

impl Times {
    pub fn add(&mut self, cell: &str) -> Result<()> {
        ensure!(!is_missing(cell), "the row has no time; fill it in, or remove the row");
        let number = cell.parse().or_else(|_| cell.replacen(',', ".", 1).parse());
        let read = match number.ok().filter(|number: &f64| number.is_finite()) {
            Some(number) => Some((Form::Number, [number; 2])),
            None => moment(cell).filter(|(_, times)| times.iter().any(|time| !time.is_nan())),
        };
        let Some((form, times)) = read.filter(|it| it.0 == *self.form.get_or_insert(it.0)) else {
            let like = if read.is_some() { " like those above it" } else { "" };
            bail!(
                "{} is not a time{like}; write it as a number, or as 2024-03-31 14:05:00",
                quote(cell)
            )
        };
        self.form = Some(form);
        if self.doubtful.is_none() && times[0].partial_cmp(&times[1]).is_some_and(|it| it.is_ne()) {
            self.doubtful = Some(cell.into());
        }
        self.rows.push(times);
        Ok(())
    }

    /// Fails if the order of the rows depends on a guess.
    pub fn finish(mut self) -> Result<Vec<f64>> {
        let fits = [0, 1].map(|way| self.rows.iter().all(|times| !times[way].is_nan()));
        ensure!(fits != [false; 2], "some dates have the day first, and others the month");
        let times = Vec::from_iter(self.rows.iter().map(|times| times[usize::from(!fits[0])]));
        if let Some(date) = self.doubtful.filter(|_| fits == [true; 2]) {
            self.rows.sort_by(|a, b| a[0].total_cmp(&b[0]));
            ensure!(
                self.rows.is_sorted_by(|a, b| a[1] <= b[1]),
                "{} could have the day or the month first, and no other date shows which; write the dates as 2024-03-31",
                quote(&date)
            );
        }
        ensure!(
            self.form != Some(Form::Clock)
                || times.is_sorted_by(|a, b| a - b < DAY * 0.75)
                || !is_mostly_rising(&times),
            "the times of day pass midnight, so they need their dates, as in --time date,time"
        );
        Ok(times)
    }
}

fn is_mostly_rising(times: &[f64]) -> bool {
    4 * times.windows(2).filter(|pair| pair[1] < pair[0]).count() < times.len()
}

/// A date, a time of day or both, with the day before the month and after it.
fn moment(cell: &str) -> Option<(Form, [f64; 2])> {
    // JavaScript spells the zone out in brackets, after its offset.
    let text = cell.split(" (").next()?.to_lowercase();
    let Some(colon) = text.find(':') else {
        // 20240331T140500
        if let Some((day, time)) = text.trim_end_matches('z').split_once(['t', '_', ' ', '-'])
            && let (8, 6, true) = (day.len(), time.len(), time.is_ascii())
        {
            return moment(&format!("{day} {}:{}:{}", &time[..2], &time[2..4], &time[4..]));
        }
        return Some((Form::Date, date(&text)?));
    };
    let before = text[..colon].trim_end_matches(|c: char| c.is_ascii_digit());
    let (seconds, after) = clock(&text[before.len()..])?;
    let day = format!("{} {after}", before.trim_end_matches('t'));
    match day.trim() {
        "" => Some((Form::Clock, [seconds; 2])),
        day => Some((Form::Date, date(day)?.map(|day| day + seconds))),
    }
}

/// The seconds from midnight in UTC of the time that starts `text`, and what follows it.
fn clock(text: &str) -> Option<(f64, &str)> {
    let end = text.find(|c: char| !c.is_ascii_digit() && !":.,".contains(c)).unwrap_or(text.len());
    let parts =
        text[..end].trim_end_matches(',').split(':').map(|it| it.replace(',', ".").parse().ok());
    let (mut hours, rest) = match parts.collect::<Option<Vec<f64>>>()?[..] {
        [hours, minutes] if minutes < 60.0 => (hours, 60.0 * minutes),
        [hours, minutes, seconds] if minutes < 60.0 => (hours, 60.0 * minutes + seconds),
        [hours, minutes, seconds, millis] => (hours, 60.0 * minutes + seconds + millis / 1000.0),
        _ => return None,
    };
    let mut after = text[end..].trim_start();
    for (word, noon) in [("am", 0.0), ("a.m.", 0.0), ("pm", 12.0), ("p.m.", 12.0)] {
        if let Some(rest) = after.strip_prefix(word) {
            (hours, after) = (hours % 12.0 + noon, rest.trim_start());
        }
    }
    after = ["utc", "gmt", "z"].iter().fold(after, |after, zone| after.trim_start_matches(zone));
    let (zone, year) = after.split_once(' ').unwrap_or((after, ""));
    if let Some((_, ahead)) = ZONES.iter().find(|it| it.0 == zone) {
        (hours, after) = (hours - ahead, year);
    } else if let Some(digits) = zone.strip_prefix(['+', '-']) {
        let number: f64 = digits.replace(':', "").parse::<u16>().ok()?.into();
        let ahead = if digits.len() > 2 {
            (number / 100.0).floor() + number % 100.0 / 60.0
        } else {
            number
        };
        (hours, after) = (if zone.starts_with('+') { hours - ahead } else { hours + ahead }, year);
    }
    Some((3600.0 * hours + rest, after)).filter(|(seconds, _)| seconds.is_finite())
}

/// The seconds at the start of a day.
fn date(text: &str) -> Option<[f64; 2]> {
    const MONTHS: [&str; 12] =
        ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
    const OTHERS: [&str; 12] =
        ["mon", "tue", "wed", "thu", "fri", "sat", "sun", "st", "nd", "rd", "th", "of"];
    let mut named = None;
    for word in text.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| !word.is_empty()) {
        match MONTHS.iter().position(|month| word.starts_with(month)) {
            Some(month) => named = Some(month as i64 + 1),
            None => drop(OTHERS.iter().find(|other| word.starts_with(*other))?),
        }
    }
    let digits =
        Vec::from_iter(text.split(|c: char| !c.is_ascii_digit()).filter(|it| !it.is_empty()));
    let numbers = digits
        .iter()
        .map(|it| it.parse::<u32>().ok().map(i64::from))
        .collect::<Option<Vec<_>>>()?;
    let is_year = |at: usize| digits[at].len() == 4;
    let full = |year: i64| {
        year + if year >= 100 {
            0
        } else if year >= 69 {
            1900
        } else {
            2000
        }
    };
    let ways = match (named, &numbers[..]) {
        (Some(month), &[year]) if is_year(0) => [[year, month, 1]; 2],
        (Some(month), &[year, day]) if is_year(0) => [[year, month, day]; 2],
        (Some(month), &[day, year]) => [[full(year), month, day]; 2],
        (None, &[all]) if digits[0].len() == 8 => [[all / 10_000, all / 100 % 100, all % 100]; 2],
        (None, &[year, month]) if is_year(0) => [[year, month, 1]; 2],
        (None, &[month, year]) if is_year(1) => [[year, month, 1]; 2],
        (None, &[year, month, day]) if is_year(0) => [[year, month, day]; 2],
        // No country writes points with the month first.
        (None, &[day, month, year]) if text.contains('.') => [[full(year), month, day]; 2],
        // With dashes and no century, it is the year that could be first.
        (None, &[a, month, b]) if text.contains('-') && !is_year(2) && month <= 12 => {
            [[full(b), month, a], [full(a), month, b]]
        }
        (None, &[a, b, year]) => [[full(year), b, a], [full(year), a, b]],
        _ => return None,
    };
    Some(ways.map(|[year, month, day]| {
        // The year is counted from March, so that a leap day is its last.
        let (year, since) = if month > 2 { (year, month - 3) } else { (year - 1, month + 9) };
        let days = 365 * year + year / 4 - year / 100 + year / 400 + (153 * since + 2) / 5 + day;
        let is_real = (1..=12).contains(&month) && (1..=31).contains(&day);
        if is_real { (days - 719_469) as f64 * DAY } else { f64::NAN }
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(cells: &[&str]) -> Result<Vec<f64>> {
        let mut times = Times::default();
        cells.iter().try_for_each(|cell| times.add(cell))?;
        times.finish()
    }

    #[test]
    fn a_moment_is_the_same_however_it_is_spelled() {
        for cell in [
            "1711893900",
            "2024-03-31T14:05:00Z",
            "2024-03-31 16:05:00.000+02:00",
            "2024/3/31 14:05",
            "20240331T140500",
            "31.03.2024 14:05:00",
            "31/03/24 14:05 UTC",
            "3/31/2024 2:05 PM",
            "March 31st, 2024, 2:05 pm",
            "31-Mar-24 09:05 -0500",
            "Sun Mar 31 14:05:00 2024",
            "Sun Mar 31 07:05:00 PDT 2024",
            "2024-03-31 16:05:00 CEST",
            "Sun Mar 31 2024 16:05:00 GMT+0200 (Central European Summer Time)",
        ] {
            assert_eq!(read(&[cell]).unwrap(), [1_711_893_900.0], "{cell}");
        }
    }

    #[test]
    fn an_order_that_depends_on_a_guess_is_refused() {
        let fault = |cells: &[&str]| read(cells).unwrap_err().to_string();
        assert!(fault(&["01/02/2024", "02/01/2024"]).contains("the day or the month first"));
        assert!(fault(&["13/02/2024", "02/13/2024"]).contains("others the month"));
        assert!(fault(&["2024-01-01", "7"]).contains("like those above it"));
        assert!(fault(&["23:57", "23:58", "23:59", "00:00", "00:01"]).contains("pass midnight"));
        assert!(fault(&["soon"]).contains("is not a time"));
        assert!(read(&["02/01/2024", "01/02/2024", "13/02/2024"]).unwrap().is_sorted());
        assert!(read(&["01/02/2024", "02/02/2024"]).unwrap().is_sorted());
    }
}

//! Dates and times as people and programs write them.

use chrono::NaiveDate;

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const IGNORED_WORDS: &str = "t z utc gmt at m st nd rd th 年 月 日 mon tue wed thu fri sat sun \
    monday tuesday wednesday thursday friday saturday sunday";
/// Hours east of UTC: the zones of RFC 5322, and those of Europe.
const ZONES: [(&str, i32); 11] = [
    ("est", -5),
    ("edt", -4),
    ("cst", -6),
    ("cdt", -5),
    ("mst", -7),
    ("mdt", -6),
    ("pst", -8),
    ("pdt", -7),
    ("bst", 1),
    ("cet", 1),
    ("cest", 2),
];
const MAX_TIMESTAMP_BYTES: usize = 80;
/// A smaller number is an offset or an index, and no Unix time. It is 3 March 1973.
const MIN_UNIX_SECONDS: f64 = 1e8;

/// The order of day, month and year in a date such as `03/04/26`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DateOrder {
    Dmy,
    Mdy,
    Ymd,
}

pub const DATE_ORDERS: [(&str, DateOrder); 3] =
    [("dmy", DateOrder::Dmy), ("mdy", DateOrder::Mdy), ("ymd", DateOrder::Ymd)];

/// A date and a time of day, whose day and month may be ambiguous.
#[derive(Clone, Copy)]
pub struct Timestamp {
    /// As they were written.
    date_fields: [u32; 3],
    /// Where the text itself shows it.
    order: Option<DateOrder>,
    /// Dates with dots are day first unless they cannot be.
    has_dots: bool,
    /// From midnight UTC, or from local midnight if there is no zone.
    seconds: f64,
}

/// Seconds in `1:02:03.5`, `02:03,500` or `2:03`.
pub fn parse_duration(text: &str) -> Option<f64> {
    let (clock, seconds) = text.rsplit_once(':')?;
    let (hours, minutes) = clock.split_once(':').unwrap_or(("0", clock));
    let (seconds, fraction) = seconds.split_once(['.', ',']).unwrap_or((seconds, "0"));
    let [hours, minutes, seconds] =
        [hours, minutes, seconds].map(|field| field.parse::<u32>().ok());
    let integer_seconds = f64::from(hours?) * 3600.0
        + f64::from(minutes?) * 60.0
        + f64::from(seconds.filter(|&s| s <= 60)?);
    Some(round_to_microseconds(integer_seconds + parse_fraction(fraction)?))
}

/// `01:02:03`, or `01:02:03.500`.
pub fn format_duration(seconds: f64) -> String {
    let milliseconds = (seconds.abs() * 1e3).round() as u64;
    let (sign, integer_seconds) = (if seconds < 0.0 { "-" } else { "" }, milliseconds / 1000);
    let text = format!(
        "{sign}{:02}:{:02}:{:02}.{:03}",
        integer_seconds / 3600,
        integer_seconds / 60 % 60,
        integer_seconds % 60,
        milliseconds % 1000
    );
    text.trim_end_matches(".000").to_owned()
}

fn parse_fraction(digits: &str) -> Option<f64> {
    Some(digits.parse::<u64>().ok()? as f64 / 10_f64.powi(digits.len() as i32))
}

pub fn round_to_microseconds(seconds: f64) -> f64 {
    (seconds * 1e6).round() / 1e6
}

/// Seconds, if `number` is a Unix time in seconds, milliseconds, microseconds or nanoseconds.
pub fn convert_unix_time(number: f64) -> Option<f64> {
    let mut candidates = [1.0, 1e3, 1e6, 1e9].into_iter().map(|unit| number / unit);
    candidates.find(|seconds| (MIN_UNIX_SECONDS..100.0 * MIN_UNIX_SECONDS).contains(seconds))
}

/// The runs of digits and of letters in `text`, each with the punctuation before it.
fn split_fields(mut text: &str) -> impl Iterator<Item = (&str, &str)> {
    std::iter::from_fn(move || {
        let (separator, rest) = text.split_at(text.find(char::is_alphanumeric)?);
        let is_number = rest.starts_with(|c: char| c.is_ascii_digit());
        let end = rest.find(|c: char| !c.is_alphanumeric() || c.is_ascii_digit() != is_number);
        let field;
        (field, text) = rest.split_at(end.unwrap_or(rest.len()));
        Some((separator, field))
    })
}

impl Timestamp {
    /// Reads ISO 8601, `3/4/26, 9:15 PM`, `04.03.2026 21:15`, `Wed, 4 Mar 2026 21:15:00 +0100` and the like.
    pub fn from_text(text: &str) -> Option<Self> {
        if text.len() > MAX_TIMESTAMP_BYTES {
            return None;
        }
        let mut fields = split_fields(text).peekable();
        let (mut date, mut clock) = (Vec::with_capacity(3), Vec::with_capacity(3));
        let (mut month, mut is_afternoon, mut has_dots, mut seconds) = (None, None, false, 0.0);
        while let Some((separator, field)) = fields.next() {
            let Ok(number) = field.parse::<u32>() else {
                match field.to_lowercase().as_str() {
                    "am" | "a" | "上午" | "午前" | "오전" => is_afternoon = Some(false),
                    "pm" | "p" | "下午" | "晚上" | "午後" | "오후" => {
                        is_afternoon = Some(true)
                    }
                    word if IGNORED_WORDS.split_whitespace().any(|known| known == word) => {}
                    word if let Some((_, hours)) = ZONES.iter().find(|(name, _)| *name == word) => {
                        seconds -= f64::from(hours * 3600);
                    }
                    word => {
                        month = Some(
                            MONTHS
                                .iter()
                                .position(|name| word.len() >= 3 && name.starts_with(word))?,
                        )
                    }
                }
                continue;
            };
            let is_date_complete = date.len() + usize::from(month.is_some()) == 3;
            let precedes_colon = fields.peek().is_some_and(|&(separator, _)| separator == ":");
            if clock.is_empty() && (is_date_complete || precedes_colon) {
                clock.push(number);
                // Finnish and Indonesian write `21.15`.
                while let Some((_, field)) = fields
                    .next_if(|&(separator, _)| clock.len() < 3 && matches!(separator, ":" | "."))
                {
                    clock.push(field.parse().ok()?);
                }
                if let Some((_, digits)) = fields
                    .next_if(|&(separator, _)| clock.len() == 3 && matches!(separator, "." | ","))
                {
                    seconds += parse_fraction(digits)?;
                }
            } else if !clock.is_empty()
                && matches!(separator.trim(), "+" | "-")
                && (is_date_complete || field.len() == 4 && number <= 1400)
            {
                let minutes = fields
                    .next_if(|&(separator, _)| separator == ":")
                    .map_or(Ok(0), |(_, field)| field.parse::<u32>());
                let (hours, minutes) = if field.len() > 2 {
                    (number / 100, number % 100)
                } else {
                    (number, minutes.ok()?)
                };
                let offset = f64::from(hours) * 3600.0 + f64::from(minutes) * 60.0;
                seconds += if separator.contains('+') { -offset } else { offset };
            } else {
                has_dots |= separator.starts_with('.');
                date.push(number);
            }
        }
        let (hour, minute, second) = match clock[..] {
            [] => (0, 0, 0),
            [hour @ ..=24, minute @ ..60] => (hour, minute, 0),
            [hour @ ..=24, minute @ ..60, second @ ..=60] => (hour, minute, second),
            _ => return None,
        };
        let hour =
            is_afternoon.map_or(hour, |is_afternoon| hour % 12 + 12 * u32::from(is_afternoon));
        seconds += f64::from(hour * 3600 + minute * 60 + second);
        let (date_fields, order) = match (&date[..], month) {
            (&[year @ 32..=u32::MAX, day], Some(month)) | (&[day, year], Some(month)) => {
                ([year, month as u32 + 1, day], Some(DateOrder::Ymd))
            }
            (&[first, second, third], None) => {
                ([first, second, third], (first > 31).then_some(DateOrder::Ymd))
            }
            _ => return None,
        };
        Some(Self { date_fields, order, has_dots, seconds })
    }

    /// `None` if there is no such date. `default_order` applies unless the text shows its own.
    pub fn to_unix_seconds(self, default_order: DateOrder) -> Option<f64> {
        let (year, month, day) = match (self.order.unwrap_or(default_order), self.date_fields) {
            (DateOrder::Dmy, [day, month, year])
            | (DateOrder::Mdy, [month, day, year])
            | (DateOrder::Ymd, [year, month, day]) => (year, month, day),
        };
        // As in POSIX, a year of two digits is from 1969 to 2068.
        let year = match year {
            ..69 => year + 2000,
            69..100 => year + 1900,
            _ => year,
        };
        let midnight =
            NaiveDate::from_ymd_opt(year.try_into().ok()?, month, day)?.and_hms_opt(0, 0, 0)?;
        Some(midnight.and_utc().timestamp() as f64 + self.seconds)
    }

    /// `None` unless the text shows the order of its date.
    pub fn to_unambiguous_seconds(self) -> Option<f64> {
        self.to_unix_seconds(self.order?)
    }
}

/// Why a list of timestamps has no single reading. Each has the index of a timestamp that shows it.
pub enum DateError {
    Ambiguous(usize),
    Invalid(usize),
}

impl DateError {
    pub fn to_index(&self) -> usize {
        let (Self::Ambiguous(index) | Self::Invalid(index)) = self;
        *index
    }

    /// `text` is the timestamp at [`Self::to_index`].
    pub fn format_error(&self, text: &str) -> String {
        match self {
            Self::Ambiguous(_) => format!(
                "'{text}' may be day/month or month/day; add date_order => 'dmy' or date_order => 'mdy'"
            ),
            Self::Invalid(_) => format!(
                "'{text}' is not a date in the order of the other dates, or of the argument date_order"
            ),
        }
    }
}

/// The order in which all `timestamps` are valid. One date such as `13/04/26` decides for all.
pub fn infer_date_order(
    timestamps: &[Timestamp],
    stated: Option<DateOrder>,
) -> Result<DateOrder, DateError> {
    let find_invalid =
        |order| timestamps.iter().position(|timestamp| timestamp.to_unix_seconds(order).is_none());
    if let Some(order) = stated {
        return find_invalid(order).map_or(Ok(order), |index| Err(DateError::Invalid(index)));
    }
    let is_ambiguous = |timestamp: &Timestamp| {
        timestamp.order.is_none()
            && !timestamp.has_dots
            && timestamp.date_fields[0] != timestamp.date_fields[1]
    };
    match (find_invalid(DateOrder::Dmy), find_invalid(DateOrder::Mdy)) {
        (Some(first), Some(second)) => Err(DateError::Invalid(first.max(second))),
        (Some(_), None) => Ok(DateOrder::Mdy),
        (None, None) if let Some(index) = timestamps.iter().position(is_ambiguous) => {
            Err(DateError::Ambiguous(index))
        }
        (None, _) => Ok(DateOrder::Dmy),
    }
}

/// As [`infer_date_order`], where only the intervals between `timestamps` matter.
pub fn infer_interval_order(
    timestamps: &[Timestamp],
    stated: Option<DateOrder>,
) -> Result<DateOrder, DateError> {
    let is_one_day = timestamps.windows(2).all(|pair| pair[0].date_fields == pair[1].date_fields);
    match infer_date_order(timestamps, stated) {
        Err(DateError::Ambiguous(_)) if is_one_day => Ok(DateOrder::Dmy),
        result => result,
    }
}

#[cfg(test)]
mod tests {
    use chrono::{DateTime, FixedOffset};
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::create_proptest_config())]

        #[test]
        fn reads_what_chrono_writes(minutes in 0..50_000_000_i64, offset_quarters in -48..56) {
            let utc = DateTime::from_timestamp(minutes * 60, 0).unwrap();
            let zoned = utc.with_timezone(&FixedOffset::east_opt(offset_quarters * 900).unwrap());
            for (text, order) in [
                (zoned.to_rfc3339(), DateOrder::Mdy),
                (zoned.to_rfc2822(), DateOrder::Mdy),
                (zoned.format("%a %b %d %T %z %Y").to_string(), DateOrder::Dmy),
                (utc.format("%FT%T%.3fZ").to_string(), DateOrder::Dmy),
                (utc.format("%-m/%-d/%y, %-I:%M\u{202f}%p").to_string(), DateOrder::Mdy),
                (utc.format("%d.%m.%Y %H.%M").to_string(), DateOrder::Dmy),
                (utc.format("%R, %d-%m-%Y").to_string(), DateOrder::Dmy),
                (utc.format("%B %-d, %Y at %I:%M:%S %P").to_string(), DateOrder::Dmy),
            ] {
                let seconds = Timestamp::from_text(&text).and_then(|timestamp| timestamp.to_unix_seconds(order));
                prop_assert_eq!(seconds, Some(minutes as f64 * 60.0), "{}", text);
            }
        }
    }
}

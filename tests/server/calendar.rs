//! Dates and times in zones with odd rules, on either side of each change of their clocks.

use anyhow::Result;
use itertools::{Itertools, iproduct};
use testbed::sql::literal;

use crate::support::{Mode, check_no_fallbacks, connect, same_as_interpreter, test_in_modes};

const ZONES: [&str; 12] = [
    "UTC",
    "Europe/Berlin",
    // Changes at midnight.
    "America/Sao_Paulo",
    // Changes by half an hour.
    "Australia/Lord_Howe",
    // Skipped 30 December 2011.
    "Pacific/Apia",
    // Was off by seconds until 1972.
    "Africa/Monrovia",
    "Asia/Kathmandu",
    "Pacific/Kiritimati",
    // Offsets of more than a day, and a summer of two days.
    "FAR-100",
    "NEAR-23FAR-60,M3.5.0,M10.5.0",
    "NEAR23FAR50,M3.5.0,M10.5.0",
    "WINTER5SUMMER,J100,J102",
];

/// The steps are prime to the hour and to the day, and the first rows also have whole hours.
const TABLE: &str = "
    SET timezone = 'UTC';
    CREATE TABLE t AS
    SELECT z, z::timestamp AS local, z::date AS day,
           make_interval(months => g % 5 * (g % 7 - 3) * 2, days => g % 3 * (g % 61 - 30), mins => g % 4 * 45 - 45) AS span
      FROM (SELECT g, timestamptz '2011-01-01' + g * interval '2.5 hours' FROM generate_series(1, 3600) g
            UNION ALL
            SELECT g, timestamptz '1895-01-01' + g * interval '29 days 7:13:17.123457' FROM generate_series(1, 2600) g) s(g, z)";

fn expressions() -> [String; 4] {
    let truncated = ["year", "quarter", "month", "week", "day", "hour", "minute", "second"];
    let fields = ["year", "month", "day", "isodow", "doy", "hour", "minute", "second", "epoch"];
    let others = ["day", "local", "local - interval '1 hour'", "local + interval '2 hours'"];
    [
        truncated.map(|unit| format!("date_trunc('{unit}', z)")).join(", "),
        fields
            .map(|unit| {
                format!(
                    "extract({unit} FROM z), date_part('{unit}', z), date_part('{unit}', local)"
                )
            })
            .join(", "),
        "z::date, z::timestamp, local::date, local::timestamptz, day::timestamptz, \
         z + span, z - span, local + span, local - span, day + span, day - span"
            .into(),
        iproduct!(others, ["=", "<"])
            .map(|(other, is)| format!("z {is} {other}, {other} {is} z"))
            .join(", "),
    ]
}

test_in_modes!(every_zone_matches_the_interpreter {
    stitched: Mode::Baseline,
    inlined: Mode::EagerOptimized,
});

fn every_zone_matches_the_interpreter(mode: Mode) -> Result<()> {
    let mut cluster = mode.cluster().start()?;
    let mut client = connect(&cluster)?;
    client.batch_execute(TABLE)?;
    for (zone, list) in iproduct!(ZONES, expressions()) {
        client.batch_execute(&format!("SET timezone = {}", literal(zone)))?;
        same_as_interpreter(&mut client, &format!("SELECT ROW({list}) FROM t"))?.unwrap();
    }
    let switching = "SELECT set_config('timezone', 'UTC', true), z::timestamp,
                            set_config('timezone', 'Asia/Tokyo', true), z::timestamp FROM t";
    same_as_interpreter(&mut client, switching)?.unwrap();
    check_no_fallbacks(&mut client)?;
    cluster.stop()
}

"""Writes world_adults.tsv and us_adults.tsv from the published tables in the directory given."""

import csv
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Mapping
from itertools import product
from math import prod
from pathlib import Path

SOURCES = Path(sys.argv[1])
HEADER = """\
# attribute<TAB>given<TAB>value=weight|value=weight|...  Written by build_populations.py.
# religion: Pew Research Center (2015), The Future of World Religions, projection for 2020.
# language: Unicode CLDR 47 (2025), speakers by territory. First languages are estimated from them.
# area: World Bank, urban share in 2024, through Gapminder (CC BY 4.0).
"""
WORLD = """\
# country, age, gender: UN World Population Prospects 2024, projection for 2025 (CC BY 3.0 IGO).
# Countries are in thousands of adults, the rest in percent. Countries under 100,000 are left out.
"""
US = """\
# age, gender: US Census Bureau, estimates for 2022. race: 2020 Census, all ages. In percent.
"""
NAMES = {
    "United Republic of Tanzania": "Tanzania",
    "Dem. People's Republic of Korea": "North Korea",
    "Republic of Korea": "South Korea",
    "Brunei Darussalam": "Brunei",
    "Lao People's Democratic Republic": "Laos",
    "Viet Nam": "Vietnam",
    "State of Palestine": "Palestine",
    "Syrian Arab Republic": "Syria",
    "Turkiye": "Turkey",
    "Republic of Moldova": "Moldova",
    "Russian Federation": "Russia",
    "United States of America": "United States",
    "Congo": "Republic of the Congo",
    "Cote d'Ivoire": "Ivory Coast",
    "China, Hong Kong SAR": "Hong Kong",
    "China, Macao SAR": "Macau",
    "China, Taiwan Province of China": "Taiwan",
}
PEW_NAMES = {
    "Myanmar": "Burma (Myanmar)",
    "Palestine": "Palestinian territories",
    "Czechia": "Czech Republic",
    "Eswatini": "Swaziland",
    "Cabo Verde": "Cape Verde",
    "North Macedonia": "Republic of Macedonia",
    "Bosnia and Herzegovina": "Bosnia-Herzegovina",
    "Saint Lucia": "St. Lucia",
}
RELIGIONS = {
    "Christians": "Christian",
    "Muslims": "Muslim",
    "Unaffiliated": "unaffiliated",
    "Hindus": "Hindu",
    "Buddhists": "Buddhist",
    "Folk Religions": "folk religion",
    "Other Religions": "other religion",
    "Jews": "Jewish",
}
FOREIGN_LANGUAGES = {"en", "fr", "de", "es", "it"}
RACES = {
    "White alone": "White",
    "Black or African American alone": "Black",
    "American Indian and Alaska Native alone": "American Indian or Alaska Native",
    "Asian alone": "Asian",
    "Native Hawaiian and Other Pacific Islander alone": "Native Hawaiian or Pacific Islander",
    "Some Other Race alone": "other race",
    "Two or more races": "multiracial",
}


def read_csv(path: str) -> list[dict[str, str]]:
    with open(SOURCES / path, encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def format_age_band(age: int) -> str:
    start = age // 5 * 5
    return "18-19" if age < 20 else "85-94" if age >= 85 else f"{start}-{start + 4}"


def format_line(attribute: str, given: str, weights: Mapping[str, float]) -> str:
    total = sum(weights.values())
    shares = {
        value: round(100 * weight / total, 2) for value, weight in weights.items()
    }
    cells = "|".join(
        f"{value}={share:g}" for value, share in shares.items() if share >= 0.05
    )
    return f"{attribute}\t{given}\t{cells}\n"


PEW = {
    "World" if r["Region"].strip() == "World" else r["Country"].strip(): r
    for r in read_csv("religion_pew/rounded_population.csv")
    if r["Year"] == "2020"
}
URBAN = {
    r["iso3"] or r["name"]: float(r["urban_percent"])
    for r in read_csv("urban/urban_share.csv")
}
LANGUAGES = read_csv("cldr_languages/languages_by_country.csv")


def estimate_first_languages(rows: list[dict[str, str]]) -> dict[str, float]:
    """CLDR counts all speakers, so languages that are mostly learned at school are discounted."""
    has_universal_language = any(float(row["percent"]) >= 95 for row in rows)
    weights: dict[str, float] = {}
    for row in rows:
        code, weight, status = row["language"], float(row["percent"]), row["official_status"]
        is_national = status in ("official", "de_facto_official")
        if code in FOREIGN_LANGUAGES and not is_national and (code, status) != ("es", "official_regional"):
            continue
        if code == "en" and weight < 75:
            weight /= 10
        elif has_universal_language and not status:
            weight /= 2
        weights.setdefault(row["language_name"], weight)
    return {name: weight / sum(weights.values()) for name, weight in weights.items()}


def combine_languages(probabilities: dict[str, float]) -> dict[str, float]:
    """The probability of each subset, if the languages are learned independently."""
    weights = {}
    for choices in product([True, False], repeat=len(probabilities)):
        pairs = list(zip(probabilities.items(), choices))
        weight = prod(p if is_spoken else 1 - p for (_, p), is_spoken in pairs)
        if weight >= 0.01:
            weights[", ".join(name for (name, _), is_spoken in pairs if is_spoken) or "none"] = weight
    return weights


def format_languages(given: str, iso2: str) -> str:
    """A first language, then up to three others, so that each has CLDR's share of speakers."""
    rows = [row for row in LANGUAGES if row["iso2"] == iso2 and row["language_name"] and float(row["percent"]) >= 2]
    rows.sort(key=lambda row: -float(row["percent"]))
    first = estimate_first_languages(rows)
    if not first:
        return ""
    others: dict[str, float] = {}
    for row in rows:
        share = first.get(row["language_name"], 0)
        if share < 1 and len(others) < 3 and (p := (float(row["percent"]) / 100 - share) / (1 - share)) >= 0.1:
            others.setdefault(row["language_name"], p)
    lines = format_line("language", given, first)
    for language in filter(first.__contains__, others):
        condition = "; ".join(filter(None, [given, f"language={language}"]))
        lines += format_line(
            "other_languages", condition, combine_languages({k: p for k, p in others.items() if k != language})
        )
    return lines + (format_line("other_languages", given, combine_languages(others)) if others else "")


def format_culture(given: str, name: str, iso2: str, iso3: str) -> str:
    lines = ""
    if pew := PEW.get(PEW_NAMES.get(name, name)):
        # 10,000 stands for "under 10,000".
        counts = {value: int(pew[column]) for column, value in RELIGIONS.items()}
        lines += format_line(
            "religion", given, {k: n for k, n in counts.items() if n > 10_000}
        )
    else:
        print(f"no religion for {name}", file=sys.stderr)
    lines += format_languages(given, iso2)
    if iso3 in URBAN:
        lines += format_line("area", given, {"urban": URBAN[iso3], "rural": 100 - URBAN[iso3]})
    return lines


def format_world_population() -> str:
    ages: dict[tuple[str, str, str], dict[str, float]] = defaultdict(lambda: defaultdict(float))
    genders: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for row in read_csv("un_wpp2024/age_sex_2025.csv"):
        start = int(re.split("[-+]", row["age"])[0])
        if row["location_type"] != "4" or start < 15:
            continue
        name = NAMES.get(row["name"], row["name"].split(" (")[0])
        for gender in ("female", "male"):
            adults = float(row[f"{gender}_thousands"]) * (0.4 if start == 15 else 1)
            ages[name, row["iso2"], row["iso3"]][format_age_band(start)] += adults
            genders[name][gender] += adults
    countries = sorted(key for key in ages if sum(ages[key].values()) >= 100)
    text = (
        "country\t\t"
        + "|".join(f"{key[0]}={sum(ages[key].values()):.0f}" for key in countries)
        + "\n"
    )
    text += format_culture("", "World", "none", "World")
    for key in countries:
        given = f"country={key[0]}"
        text += (
            format_line("age", given, ages[key])
            + format_line("gender", given, genders[key[0]])
            + format_culture(given, *key)
        )
    return text


def format_us_population() -> str:
    ages: dict[str, Counter[str]] = defaultdict(Counter)
    for row in read_csv("us_census/age-by-sex-2022-est.csv"):
        if row["SEX"] != "0" and 18 <= int(row["AGE"]) <= 100:
            ages[format_age_band(int(row["AGE"]))]["male" if row["SEX"] == "1" else "female"] += (
                int(row["POPESTIMATE2022"])
            )
    races = {
        RACES[row["Label"]]: int(row["Total"].replace(",", ""))
        for row in read_csv("us_census/race-2020-decennial-totals.csv")
        if row["Label"] in RACES
    }
    text = format_line("country", "", {"United States": 1}) + format_line(
        "age", "", {b: n.total() for b, n in ages.items()}
    )
    text += "".join(format_line("gender", f"age={b}", genders) for b, genders in ages.items())
    return text + format_line("race", "", races) + format_culture("", "United States", "US", "USA")


Path(__file__).with_name("world_adults.tsv").write_text(HEADER + WORLD + format_world_population())
Path(__file__).with_name("us_adults.tsv").write_text(HEADER + US + format_us_population())

"""Writes the word lists beside this script from Faker's names and Debian's wamerican package."""

import importlib
from pathlib import Path

OUTPUT_DIRECTORY = Path(__file__).parent
DICTIONARY = Path("/usr/share/dict/american-english")
LOCALES = """
da_DK de_DE en en_GB en_IE en_IN en_KE en_NG en_NZ en_PK en_US es_ES es_MX fr_DZ fr_FR ha_NG id_ID ig_NG it_IT nl_NL
pl_PL pt_BR ro_RO sv_SE sw tr_TR tw_GH yo_NG zu_ZA
"""
# In the dictionary, but nearly always a name in a chat.
NAME_LIKE_WORDS = """
alexis beth bob carol dan harry jack jay jean jenny jimmy john josh kelly ken lee maria martin matt mike molly
morgan nick peter phoebe rick roger sally sam ted terry timothy toby tom tommy tony victor
"""
# Chat spellings that the dictionary lacks, some of which are names somewhere.
CHAT_WORDS = """
ah aha ahh alot alright app apps asap aw aww brb bro btw bye cant didnt doesnt dont dunno eh er erm fyi gonna gotta
haha hasnt havent hehe hella hey heya hiya hm hmm huh idk ill im imo indie isnt ive kinda lemme lmao login lol mhm
mm nah nope oh ok okay omg ooh oops pls plz rsvp sooo sorta tbh teh tho thru thx ty ugh uh um umm ur wanna wasnt
whats whoa wifi wont wow wtf ya yah yay yea yeah yep yo youre yup
"""
# Usually a place, a date or an adjective, although people have these names too.
PLACES_AND_DATES = """
africa alabama america april asia atlanta august austin boston brooklyn canada carolina charlotte china christian
cleveland dakota dallas denver easter february florida france friday georgia german houston india indiana ireland
israel january jordan july june kenya london march may monday montana nevada november orlando paris phoenix saturday
sunday sydney texas thursday tuesday virginia washington wednesday york
"""


def load_names(locale: str, attribute: str) -> list[str]:
    provider = importlib.import_module(f"faker.providers.person.{locale}").Provider
    names = (name.lower() for name in getattr(provider, attribute, ()))
    return [name for name in names if name.isalpha() and len(name) > 2 or name in ("al", "bo", "ed", "jo")]


def write_lines(name: str, lines: set[str]) -> None:
    (OUTPUT_DIRECTORY / name).write_text("\n".join(sorted(lines)) + "\n", encoding="utf-8")


def main() -> None:
    entries = {word for word in DICTIONARY.read_text(encoding="utf-8").split() if word.isalpha()}
    words = {word for word in entries if word.islower()} - set(NAME_LIKE_WORDS.split())
    words |= set(CHAT_WORDS.split()) | set(PLACES_AND_DATES.split())
    common = {*load_names("en_US", "first_names"), *load_names("en_GB", "first_names")}
    common |= {"art", "bill", "chuck", "drew", "gene", "pat", "rob", "sue", "will"}
    genders = {name: "-" for locale in LOCALES.split() for name in load_names(locale, "first_names")}
    genders |= dict.fromkeys([*common, *NAME_LIKE_WORDS.split()], "-")
    for gender in ("male", "female"):
        genders |= {name: gender for locale in ("en", "en_GB") for name in load_names(locale, f"first_names_{gender}")}
    for gender in ("male", "female"):
        genders |= dict.fromkeys(load_names("en_US", f"first_names_{gender}"), gender)
    # A rare name that is also a word, such as Happy, would be found in ordinary sentences.
    given = {name: gender for name, gender in genders.items() if name not in words or name in common}
    surrogates = set(load_names("en_US", "first_names")) - words
    family = set(load_names("en_US", "last_names"))
    proper_nouns = {word.lower() for word in entries} - given.keys() - family
    write_lines("given_names.tsv", {f"{name}\t{given[name]}\t{int(name in surrogates)}" for name in given})
    write_lines("family_names.txt", family)
    write_lines("words.txt", words | proper_nouns)


if __name__ == "__main__":
    main()

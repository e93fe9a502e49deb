"""Querying and changing a SQLite database."""

from editact.tasks.generator.contents import CITIES, PEOPLE, SQL_FILES, Table, rows, sql
from editact.tasks.generator.definition import Definition, chore, prints, question
from editact.tasks.generator.draw import Draw


def count_where(draw: Draw) -> Definition:
    (city, *others), matching = draw.some(CITIES, 3), draw.number(2, 11)
    cities = draw.shuffled([*[city] * matching, *others, *others])
    table = Table(
        draw.one("customers", "employees"), {"name": draw.some(PEOPLE, len(cities)), "city": cities}
    )
    ask = draw.one(
        f"How many {table.name} are in {city}?", f"Count the {table.name} whose city is {city}."
    )
    return question(
        f"{table.usage} {ask}",
        matching,
        sql(f"SELECT count(*) FROM {table.name} WHERE city = '{city}'"),
        SQL_FILES,
        setup=table.setup,
    )


def count_rows(draw: Draw) -> Definition:
    name, people = draw.one("users", "members", "guests"), draw.few(PEOPLE, 4, 19)
    table = Table(name, {"name": people, "city": [draw.one(*CITIES) for _ in people]})
    ask = draw.one(f"How many {name} are there?", "How many rows does the table have?")
    return question(
        f"{table.usage} {ask}",
        len(people),
        sql(f"SELECT count(*) FROM {name}"),
        SQL_FILES,
        setup=table.setup,
    )


def highest(draw: Draw) -> Definition:
    names, scores = draw.some(PEOPLE, 6), draw.numbers(6, 11, 99)
    column = draw.one("score", "rating", "points")
    table = Table(draw.one("players", "students"), {"name": names, column: scores})
    ask = draw.one(f"Who has the highest {column}?", f"Give the name with the top {column}.")
    solution = sql(f"SELECT name FROM {table.name} ORDER BY {column} DESC LIMIT 1")
    return question(
        f"{table.usage} {ask}",
        names[scores.index(max(scores))],
        solution,
        SQL_FILES,
        among=names,
        setup=table.setup,
    )


def insert(draw: Draw) -> Definition:
    names, ages = draw.some(PEOPLE, 3), draw.numbers(3, 18, 80)
    table = Table(draw.one("users", "patients", "members"), {"name": names[:-1], "age": ages[:-1]})
    ask = draw.one(
        f"Add {names[-1]}, aged {ages[-1]}.",
        f"Insert a row with the name {names[-1]} and the age {ages[-1]}.",
    )
    return chore(
        f"{table.usage} {ask}",
        sql(f"INSERT INTO {table.name} VALUES ('{names[-1]}', {ages[-1]})"),
        SQL_FILES,
        check=prints(sql(f"SELECT * FROM {table.name}"), rows("|", names, ages)),
        setup=table.setup,
    )


FAMILIES = (count_where, count_rows, highest, insert)

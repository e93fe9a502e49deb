"""Querying and changing a SQLite database."""

from editact.tasks.generator.contents import (
    CITIES,
    PEOPLE,
    PRODUCTS,
    SQL_FILES,
    Table,
    lines,
    rows,
    sql,
)
from editact.tasks.generator.definition import Definition, chore, prints, question
from editact.tasks.generator.draw import Draw


def delete_row(draw: Draw) -> Definition:
    names = draw.some(PEOPLE, 4)
    table, gone = (
        Table(draw.one("subscribers", "contacts"), {"name": names, "city": draw.some(CITIES, 4)}),
        draw.one(*names),
    )
    ask = draw.one(f"Delete the row of {gone}.", f"Remove {gone} from the {table.name}.")
    left = lines(name for name in names if name != gone)
    return chore(
        f"{table.usage} {ask}",
        sql(f"DELETE FROM {table.name} WHERE name = '{gone}'"),
        SQL_FILES,
        check=prints(sql(f"SELECT name FROM {table.name}"), left),
        setup=table.setup,
    )


def update(draw: Draw) -> Definition:
    names, (new, *stock) = sorted(draw.some(PRODUCTS, 3)), draw.numbers(4, 1, 99)
    table, name = (
        Table(draw.one("products", "inventory"), {"name": names, "stock": stock}),
        draw.one(*names),
    )
    wanted = [new if each == name else old for each, old in zip(names, stock, strict=True)]
    ask = draw.one(
        f"Set the stock of the {name} to {new}.", f"Update the {name} so that its stock is {new}."
    )
    return chore(
        f"{table.usage} {ask}",
        sql(f"UPDATE {table.name} SET stock = {new} WHERE name = '{name}'"),
        SQL_FILES,
        check=prints(sql(f"SELECT * FROM {table.name} ORDER BY name"), rows("|", names, wanted)),
        setup=table.setup,
    )


def look_up(draw: Draw) -> Definition:
    names, prices = draw.some(PRODUCTS, 4), draw.numbers(4, 11, 499)
    table = Table(draw.one("products", "items"), {"name": names, "price": prices})
    name, price = draw.one(*zip(names, prices, strict=True))
    ask = draw.one(f"What is the price of the {name}?", f"How much does the {name} cost?")
    return question(
        f"{table.usage} {ask}",
        price,
        sql(f"SELECT price FROM {table.name} WHERE name = '{name}'"),
        SQL_FILES,
        setup=table.setup,
    )


def total(draw: Draw) -> Definition:
    names, amounts = draw.some(PEOPLE, 5), draw.numbers(5, 5, 200)
    table = Table(draw.one("orders", "payments", "donations"), {"name": names, "amount": amounts})
    ask = draw.one(
        "What is the sum of all amounts?", f"What is the total amount of the {table.name}?"
    )
    return question(
        f"{table.usage} {ask}",
        sum(amounts),
        sql(f"SELECT sum(amount) FROM {table.name}"),
        SQL_FILES,
        setup=table.setup,
    )


FAMILIES = (delete_row, update, look_up, total)

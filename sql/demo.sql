-- A small online shop, simulated for 18 months. DuckDB; the same rows on every run.
--
-- Each customer has traits that no table shows: an appetite, a taste for bargains, and a moment at which
-- they start to drift away. A late or damaged parcel can bring that moment forward. The tables record only
-- what a shop would see, and `labels` is computed from `orders` alone.

-- A repeatable random number in (0, 1) for each purpose and pair of counters.
CREATE TEMP MACRO draw(purpose, a, b := 0) AS
    (md5_number_lower(concat_ws(':', purpose, a, b)) % 1000000 + 0.5) / 1000000;
CREATE TEMP MACRO pick(choices, chance) AS choices[1 + floor(chance * len(choices))::INTEGER];
CREATE TEMP MACRO moment(day) AS TIMESTAMP '2024-01-01' + to_seconds(floor(day * 86400));
CREATE TEMP MACRO last_day() AS 547;
-- The share of their old interest that a customer has left, some days after they began to drift.
CREATE TEMP MACRO interest(days_adrift, fading_days) AS exp(-greatest(days_adrift, 0) / fading_days);

CREATE TEMP TABLE people AS
SELECT
    id::INTEGER AS customer_id,
    greatest(draw('joins', id) * 520 - 120, draw('launch', id) * 30) AS joined,
    pick(['north', 'north', 'south', 'south', 'east', 'west', 'islands'], draw('region', id)) AS region,
    pick(['search', 'search', 'referral', 'social', 'coupon site'], draw('source', id)) AS source,
    draw('member', id) < 0.25 AS is_member,
    (0.28 + 0.4 * draw('appetite', id) ** 2) * if(is_member, 1.3, 1) AS orders_a_week,
    least(draw('bargains', id) ** 2 + if(source = 'coupon site', 0.35, 0), 0.95) AS bargain_hunting,
    joined - ln(draw('tires', id)) * 1500 * exp(-2.4 * bargain_hunting) AS tires
FROM range(1, 1101) AS ids(id);

-- The orders that each customer would place if they never lost interest.
CREATE TEMP TABLE wishes AS
SELECT
    customer_id,
    week,
    joined + 7 * week + 7 * draw('day', customer_id, week) AS day,
    draw('late', customer_id, week) < if(region = 'islands', 0.22, 0.07) AS is_late,
    draw('damaged', customer_id, week) < 0.04 AS is_damaged,
    day + 1 + 2 * draw('transit', customer_id, week) + if(is_late, 6, 0) AS arrives,
    (is_late OR is_damaged) AND draw('upset', customer_id, week) < if(is_member, 0.12, 0.3) AS is_last_straw
FROM people, range(79) AS weeks(week)
WHERE joined + 7 * week < last_day() AND (week = 0 OR draw('wish', customer_id, week) < orders_a_week);

CREATE TEMP TABLE fates AS
SELECT
    customer_id,
    least(any_value(tires), min(arrives) FILTER (is_last_straw)) AS drifts,
    -- An upset customer leaves quickly, and a tired one slowly.
    if(drifts < any_value(tires), 14, 40) AS fading_days
FROM people JOIN wishes USING (customer_id)
GROUP BY customer_id;

CREATE TEMP TABLE purchases AS
SELECT row_number() OVER (ORDER BY day, customer_id)::INTEGER AS order_id, wishes.*, bargain_hunting
FROM wishes JOIN fates USING (customer_id) JOIN people USING (customer_id)
WHERE day < last_day() AND draw('buys', customer_id, week) < interest(day - drifts, fading_days);

CREATE TABLE products AS
SELECT
    id::INTEGER AS product_id,
    pick(['coffee', 'coffee', 'tea', 'pantry', 'snacks', 'kitchen'], draw('category', id)) AS category,
    (if(category = 'kitchen', 25, 4) * (1 + 4 * draw('price', id) ** 2))::DECIMAL(8, 2) AS price
FROM range(1, 81) AS ids(id);

CREATE TABLE order_lines AS
SELECT
    order_id,
    line::INTEGER AS line_number,
    1 + floor(80 * draw('product', order_id, line) ** 1.5)::INTEGER AS product_id,
    1 + floor(3 * draw('quantity', order_id, line) ** 3)::INTEGER AS quantity,
    if(draw('deal', order_id, line) < bargain_hunting, pick([10, 20, 30], draw('cut', order_id)), 0) AS discount
FROM purchases, range(1, 5) AS lines(line)
WHERE line <= 1 + 4 * draw('basket', order_id) ** 2
ORDER BY order_id, line;

-- `delivered_at` is filled in days after the row appears, so it must stay hidden until then.
CREATE TABLE orders AS
SELECT
    order_id,
    customer_id,
    moment(day) AS ordered_at,
    if(arrives < last_day(), moment(arrives), NULL) AS delivered_at,
    pick(['web', 'web', 'app'], draw('channel', order_id)) AS channel,
    amount
FROM purchases
JOIN (
    SELECT order_id, sum(quantity * price * (100 - discount) * 0.01)::DECIMAL(10, 2) AS amount
    FROM order_lines JOIN products USING (product_id)
    GROUP BY order_id
) USING (order_id)
ORDER BY order_id;

-- Like most customer tables, this one is overwritten every night: `lifetime_value` and `last_order_at` already
-- include the orders that came after any cutoff, so they must be left out.
CREATE TABLE customers AS
SELECT
    customer_id,
    moment(joined) AS signed_up_at,
    region,
    source,
    if(is_member, 'plus', 'free') AS plan,
    coalesce(lifetime_value, 0)::DECIMAL(10, 2) AS lifetime_value,
    last_order_at
FROM people
LEFT JOIN (
    SELECT customer_id, sum(amount) AS lifetime_value, max(ordered_at) AS last_order_at FROM orders GROUP BY customer_id
) USING (customer_id)
ORDER BY customer_id;

CREATE TABLE tickets AS
SELECT
    row_number() OVER (ORDER BY arrives, order_id)::INTEGER AS ticket_id,
    customer_id,
    moment(arrives + draw('writes', order_id)) AS opened_at,
    CASE
        WHEN is_damaged THEN 'damaged'
        WHEN is_late THEN 'late delivery'
        ELSE pick(['billing', 'question', 'question'], draw('topic', order_id))
    END AS topic,
    CASE
        WHEN draw('mood', order_id) < if(is_last_straw, 0.85, 0.03) THEN 'angry'
        ELSE pick(['neutral', 'friendly'], draw('manner', order_id))
    END AS tone
FROM purchases
WHERE arrives + 1 < last_day() AND draw('ticket', order_id) < if(is_late OR is_damaged, 0.9, 0.07)
ORDER BY ticket_id;

CREATE TABLE sessions AS
WITH visits AS (
    SELECT customer_id, slot, drifts, joined + 5 * slot + 5 * draw('visit day', customer_id, slot) AS day
    FROM people JOIN fates USING (customer_id), range(110) AS slots(slot)
    WHERE joined + 5 * slot + 5 < last_day()
        AND draw('visit', customer_id, slot)
            < (0.05 + 0.7 * orders_a_week) * interest(joined + 5 * slot - drifts, 50)
)
SELECT
    row_number() OVER (ORDER BY day, customer_id)::INTEGER AS session_id,
    customer_id,
    moment(day) AS started_at,
    pick(['phone', 'phone', 'laptop', 'tablet'], draw('device', customer_id, slot % 2)) AS device,
    ceil(-ln(draw('pages', customer_id, slot)) * (3 + 5 * interest(day - drifts, 25)))::INTEGER AS pages
FROM visits
ORDER BY session_id;

-- Every second month: of the customers who ordered in the past 45 days, who will not in the next 60?
CREATE TABLE labels AS
SELECT
    customer_id,
    as_of::DATE AS as_of,
    NOT bool_or(ordered_at >= as_of) AS churned
FROM generate_series(TIMESTAMP '2024-07-01', TIMESTAMP '2025-05-01', INTERVAL 2 MONTH) AS cutoffs(as_of)
JOIN orders ON ordered_at >= as_of - INTERVAL 45 DAY AND ordered_at < as_of + INTERVAL 60 DAY
GROUP BY customer_id, cutoffs.as_of
HAVING bool_or(ordered_at < as_of)
ORDER BY as_of, customer_id;

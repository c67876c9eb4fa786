-- What each command has asked of each model. Prices are for a million tokens, in any currency.
-- Example: CALL run_costs(prompt_price => 0.15, completion_price => 0.6);
CREATE COMMAND run_costs(prompt_price DEFAULT NULL, completion_price DEFAULT NULL) AS $$
SELECT command, model, count(*) AS runs, sum(status != 'done') AS unfinished, sum(requests) AS requests,
       sum(prompt_tokens) AS prompt_tokens, sum(completion_tokens) AS completion_tokens,
       round(sum(seconds), 1) AS seconds,
       iif(model LIKE 'local:%', 0,
           sum(prompt_tokens * :prompt_price + completion_tokens * :completion_price) / 1e6) AS cost
FROM runs WHERE requests > 0
GROUP BY command, model ORDER BY sum(prompt_tokens + completion_tokens) DESC;
$$;

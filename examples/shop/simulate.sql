-- One run against the bot in COLLOQ_SHOP_COMMAND. Every run has the same users and scenarios.
CALL simulate(:name, source => 'logs', scenario => 'shop', model => :model, dialogues => :dialogues,
    turns => 6, candidates => 4, target => 'shop:bot', tools => 'shop', tool_database => :tool_database,
    replace => true);

-- Rows as the release with schema version 6 wrote them. The test fills in each ${name}.
INSERT INTO tenant VALUES ('${quarry}', 1000, 1, 'Quarry', NULL), ('${brewery}', 2000, 1, 'Brewery', NULL);

INSERT INTO tb_user VALUES
    ('${root}', 1000, '${none}', 1, '${none}', 'sysadmin@millrace.local', 'SYS_ADMIN', NULL, NULL, NULL, NULL, TRUE),
    ('${ada}', 1000, '${quarry}', 1, '${none}', 'ada@example.com', 'TENANT_ADMIN', NULL, NULL, NULL, NULL, TRUE),
    ('${bo}', 2000, '${brewery}', 1, '${none}', 'bo@example.com', 'TENANT_ADMIN', NULL, NULL, NULL, NULL, FALSE);
INSERT INTO user_credentials VALUES ('${root}', TRUE, '${passwordHash}', 0), ('${ada}', TRUE, '${passwordHash}', 2), ('${bo}', TRUE, '${passwordHash}', 0);
INSERT INTO api_key VALUES
    ('${rootKey}', 1000, '${none}', '${root}', 'script', TRUE, 0, '${hash of root}'),
    ('${adaKey}', 1000, '${quarry}', '${ada}', 'api-key', TRUE, 0, '${hash of ada}'),
    ('${boKey}', 2000, '${brewery}', '${bo}', 'script', TRUE, 0, '${hash of bo}');

INSERT INTO device_profile VALUES
    ('${quarryDefault}', 1000, '${quarry}', 1, 'default', NULL, NULL, TRUE, 'DEFAULT', 'DEFAULT', 'DISABLED', NULL,
        '${none}', '${none}', '${none}', NULL, '${none}', '${none}',
        '{"configuration":{"type":"DEFAULT"},"transportConfiguration":{"type":"DEFAULT"},"provisionConfiguration":{"type":"DISABLED","provisionDeviceSecret":null},"alarms":null}',
        '{}', NULL),
    ('${breweryDefault}', 2000, '${brewery}', 1, 'default', NULL, NULL, TRUE, 'DEFAULT', 'DEFAULT', 'DISABLED', NULL,
        '${none}', '${none}', '${none}', NULL, '${none}', '${none}', '{"alarms":null}', '{}', NULL),
    -- Imported from ThingsBoard, with references that nothing checked.
    ('${belts}', 3000, '${quarry}', 4, 'belts', 'Conveyors', NULL, FALSE, 'DEFAULT', 'DEFAULT', 'DISABLED', NULL,
        '${foreign}', '${none}', '${foreign}', 'Main', '${foreign}', '${none}', '{"alarms":[${rule}]}',
        '{"keys":{"t":{"rename":"temperature"}},"limitMs":0}', '[{"settings":{},"until":3500}]');

INSERT INTO device VALUES
    ('${belt}', 4000, '${quarry}', 2, '${none}', '${belts}', 'Belt 1', 'belt 1', 'belts', 'ÜBERGABE', '${foreign}', '${none}',
        '{"configuration":{"type":"DEFAULT"},"transportConfiguration":{"type":"DEFAULT"}}', '{"aliases":["B-1"]}', 3000000007),
    ('${vat}', 5000, '${brewery}', 1, '${none}', '${breweryDefault}', 'Vat', 'vat', 'default', NULL, '${none}', '${none}',
        '{"configuration":{"type":"DEFAULT"},"transportConfiguration":{"type":"DEFAULT"}}', NULL, 12);
INSERT INTO device_alias VALUES ('${quarry}', 'b-1', '${belt}');
INSERT INTO device_credentials VALUES
    ('${belt}', '${beltCredentials}', 4000, 1, 'ACCESS_TOKEN', 'BELT', NULL),
    ('${vat}', '${vatCredentials}', 5000, 1, 'ACCESS_TOKEN', 'VAT', NULL);

INSERT INTO audit_log VALUES
    ('${entry}', 1000, '${quarry}', '${none}', 'TENANT', '${quarry}', 'Quarry', '${none}', 'system', 'ADDED', 'null', 'SUCCESS', '');

-- The device "scrapped" was deleted, which left its alarms, commands and request ids behind.
INSERT INTO alarm VALUES
    ('${hot}', 6000, '${quarry}', '${none}', 'DEVICE', '${belt}', 'Overheat', 'CRITICAL', FALSE, FALSE, 6000, 6500, 0, 0, '{"data":"at 88"}',
        '{"propagate":false,"propagateToOwner":false,"propagateToTenant":true,"propagateRelationTypes":null}', '', '', '${belt}', 3),
    ('${leftActive}', 7000, '${quarry}', '${none}', 'DEVICE', '${scrapped}', 'Overheat', 'CRITICAL', FALSE, FALSE, 7000, 7000, 0, 0, NULL,
        '{"propagate":false,"propagateToOwner":true,"propagateToTenant":false,"propagateRelationTypes":null}', '', '', '${scrapped}', 1),
    ('${leftCleared}', 5000, '${quarry}', '${none}', 'DEVICE', '${scrapped}', 'Overheat', 'CRITICAL', TRUE, TRUE, 5000, 5000, 5100, 5200, NULL,
        '{"propagate":false,"propagateToOwner":false,"propagateToTenant":false,"propagateRelationTypes":null}', '', '', '${scrapped}', 3),
    ('${leftInBrewery}', 7000, '${brewery}', '${none}', 'DEVICE', '${leaky}', 'Leak', 'MINOR', FALSE, FALSE, 7000, 7000, 0, 0, NULL,
        '{"propagate":false,"propagateToOwner":false,"propagateToTenant":false,"propagateRelationTypes":null}', '', '', '${leaky}', 1);

INSERT INTO action VALUES
    ('${resume}', 3000, '${quarry}', 'resume', 'Overheat', 'CLEARED', '{"method":"resume","params":{}}', NULL, 600000, FALSE);
INSERT INTO command (id, tenant_id, device_id, trace_id, name, kind, target, request_id, body, unsafe_to_repeat, pace,
    state, attempts, error, created_time, expiration_time, finished_time) VALUES
    ('${sent}', '${quarry}', '${scrapped}', '', 'stop', 'rpc', '${scrapped}', 2, '{"deviceName":"Belt 0","method":"stop","params":{}}', FALSE, 0,
        'SENT', 1, '', ${now}, ${soon}, ${now}),
    ('${queued}', '${quarry}', '${belt}', '', 'stop', 'rpc', '${belt}', 7, '{"deviceName":"Belt 1","method":"stop","params":{}}', FALSE, 0,
        'QUEUED', 0, '', ${now}, ${soon}, 0);
INSERT INTO command_target VALUES ('rpc', '${belt}', 7), ('rpc', '${scrapped}', 2);

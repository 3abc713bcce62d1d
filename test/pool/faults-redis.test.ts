import { describeBrokerFaults } from './broker-faults.ts';

describeBrokerFaults('Redis');

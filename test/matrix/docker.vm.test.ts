import { startDocker } from '../containers/keepers.ts';
import { containerMatrix } from './containers.ts';

containerMatrix('Docker', startDocker);
